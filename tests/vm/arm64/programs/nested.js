// As nested.c.
const now = () => process.cpuUsage().user / 1e6;
function fourth(n) { return (n * 31) % 1009; }
function third(n) { return fourth(n) + 1; }
function second(n) { return third(n) + 1; }

function first() {
	let sum = 0;
	for (const end = now() + 1; now() < end;)
		for (let n = 0; n < 20000; n++)
			sum = (sum + second(n)) | 0;
	return sum;
}

first();
// The writer reads compiled code from the process, and in an emulator is seconds behind.
setTimeout(() => {}, 5000);
