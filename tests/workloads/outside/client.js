// For each line of its input, does the job that it names and answers. It also watches for a file
// that never comes, which fails far more often than anything else and holds nothing up.
const fs = require("fs");
const net = require("net");

setInterval(() => fs.existsSync("reload.flag"), 5);

function connect(port, attempts) {
  const socket = net.connect(port, "127.0.0.1", () => {
    socket.destroy();
    console.log("connected");
  });
  socket.on("error", () => {
    if (attempts > 1) setTimeout(connect, 25, port, attempts - 1);
    else console.log("gave up");
  });
}

require("readline")
  .createInterface({ input: process.stdin })
  .on("line", (port) => (port ? connect(Number(port), 40) : console.log("ready")));
