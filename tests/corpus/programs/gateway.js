// A service with a fault behind each path but the first. Its arguments are a port and a peer's URL.
const http = require("http");

const [port, peer] = process.argv.slice(2);
setInterval(() => {}, 20);
http.createServer((request, response) => {
    if (request.url === "/debounced") setTimeout(() => response.end("late"), 200);
    else if (request.url === "/remote") http.get(peer, (answer) => answer.pipe(response));
    else response.end("fine");
}).listen(Number(port), "127.0.0.1");
