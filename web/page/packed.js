// Undoes page_put_packed().
/* exported unpackBytes, unpackNumbers */
"use strict";

/** @param {Packed} packed */
async function unpackBytes(packed) {
  const binary = atob(packed);
  const deflated = new Uint8Array(binary.length);
  for (let i = 0; i < binary.length; i++) {
    deflated[i] = binary.charCodeAt(i);
  }
  const inflating = new DecompressionStream("deflate");
  const writer = inflating.writable.getWriter();
  writer.write(deflated);
  writer.close();
  return new Uint8Array(await new Response(inflating.readable).arrayBuffer());
}

/** @param {Packed} packed */
async function unpackNumbers(packed) {
  const bytes = packed ? await unpackBytes(packed) : new Uint8Array(0);
  let count = 0;
  for (let at = 0; at < bytes.length; at++) {
    count += bytes[at] < 128 ? 1 : 0;
  }
  const numbers = new Float64Array(count);
  for (let at = 0, index = 0, scale = 1; at < bytes.length; at++) {
    numbers[index] += (bytes[at] & 127) * scale;
    index += bytes[at] < 128 ? 1 : 0;
    scale = bytes[at] < 128 ? 1 : scale * 128;
  }
  return numbers;
}
