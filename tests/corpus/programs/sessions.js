// Makes objects at a steady rate after a line of input, and with "leak" keeps them all.
const sessions = [];

function openSession(id) {
  sessions.push(new Array(4000).fill(id));
  if (process.argv[2] !== "leak" && sessions.length > 100) sessions.shift();
}

process.stdin.once("data", () => {
  const start = Date.now();
  let made = 0;
  setInterval(() => {
    while (made < Date.now() - start) openSession(made++);
  }, 5);
});
console.log("ready");
