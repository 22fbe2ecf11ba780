// A service with a fault behind each path but the first. Its arguments are a port and a peer's URL.
const http = require("http");

function hashPassword() {
    return require("crypto").pbkdf2Sync("secret", "salt", 100000, 32, "sha256");
}

function awaitWorker() {
    return Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 30);
}

const [port, peer] = process.argv.slice(2);
setInterval(() => {}, 20);
http.createServer((request, response) => {
    if (request.url === "/debounced") setTimeout(() => response.end("late"), 200);
    else if (request.url === "/remote") http.get(peer, (answer) => answer.pipe(response));
    else if (request.url === "/poll") setTimeout(() => response.end("no news"), 1200);
    else if (request.url === "/convert") response.end(require("child_process").execSync("sleep 0.2"));
    else if (request.url === "/login") response.end(hashPassword());
    else if (request.url === "/signup") require("crypto").pbkdf2("a", "b", 100000, 32, "sha256", () => response.end());
    else if (request.url === "/await") response.end(awaitWorker());
    else response.end("fine");
}).listen(Number(port), "127.0.0.1");
