// Runs the job that each line of its input names, on a goroutine of its own. It answers with what
// runtime.Stack says at the places that the job passes, and then "done".
package main

import (
	"bufio"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"sync"
	"syscall"
	"time"
)

var (
	jobs = map[string]func(){}
	sink uint64
)

func tellStack(all bool) {
	text := make([]byte, 1<<20)
	fmt.Printf("%s\n", text[:runtime.Stack(text, all)])
}

func cpuTime() time.Duration {
	var usage syscall.Rusage
	syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

const usualTurn = 100 * time.Millisecond

// The first call is to tell its stack. The others come from the same line.
func repeat(work func(tell bool), turn time.Duration) {
	for tell, end := true, cpuTime()+turn; tell || cpuTime() < end; tell = false {
		work(tell)
	}
}

//go:noinline
func spin(tell bool) {
	if tell {
		tellStack(false)
	}
	for i := uint64(0); i < 200000; i++ {
		sink += i
	}
}

func inlined(tell bool) { spin(tell) }

func inlinedTwice(tell bool) { inlined(tell) }

//go:noinline
func outer(tell bool) {
	inlinedTwice(tell)
}

// runtime.Callers works on the thread's own stack.
func walk(tell bool) {
	if tell {
		tellStack(false)
	}
	var places [16]uintptr
	for i := 0; i < 500; i++ {
		runtime.Callers(0, places[:])
	}
}

// So does the vDSO.
func readClock(tell bool) {
	if tell {
		tellStack(false)
	}
	for i := 0; i < 2000; i++ {
		time.Now()
	}
}

// A signal handler has a third stack.
func raise(tell bool) {
	if tell {
		tellStack(false)
	}
	pid, tid := os.Getpid(), syscall.Gettid()
	for i := 0; i < 100; i++ {
		syscall.Tgkill(pid, tid, syscall.SIGWINCH)
	}
}

func askParent(tell bool) {
	if tell {
		tellStack(false)
	}
	syscall.Getppid()
}

//go:noinline
func descend(depth int, then func()) byte {
	var room [1024]byte
	room[depth] = 1
	if depth == 0 {
		then()
		return 0
	}
	return descend(depth-1, then) + room[sink%1024]
}

// A new goroutine's stack is copied each time that it doubles.
func grow(bool) {
	done := make(chan bool)
	go func() {
		descend(100, func() {})
		close(done)
	}()
	<-done
}

// These descriptors block the thread, since Go's poller does not know them.
func newPipe() (ends [2]int) {
	syscall.Pipe(ends[:])
	return
}

func receive(fd int, tell bool) {
	if tell {
		tellStack(false)
	}
	syscall.Read(fd, make([]byte, 1))
}

func send(fd int, tell bool) {
	if tell {
		tellStack(false)
	}
	syscall.Write(fd, []byte{0})
}

func converse() {
	ends, done := newPipe(), make(chan bool)
	go func() {
		for i := 0; i < 5; i++ {
			receive(ends[0], i == 0)
		}
		close(done)
	}()
	for i := 0; i < 5; i++ {
		time.Sleep(30 * time.Millisecond)
		send(ends[1], i == 0)
	}
	<-done
}

func awaitValue(values chan int) { <-values }

func awaitLock(lock *sync.Mutex) { lock.Lock() }

func awaitEither(one, other chan int) {
	select {
	case <-one:
	case <-other:
	}
}

func park() {
	signal.Notify(make(chan os.Signal, 1), syscall.SIGWINCH)
	var lock sync.Mutex
	lock.Lock()
	values := make(chan int)
	for i := 0; i < 5; i++ {
		go func() { awaitValue(values) }()
	}
	for i := 0; i < 3; i++ {
		go func() { awaitLock(&lock) }()
	}
	go func() { awaitEither(values, make(chan int)) }()
	go func() { time.Sleep(time.Hour) }()
	go func() { descend(40, func() { receive(newPipe()[0], false) }) }()
}

func serve() {
	for name, work := range map[string]func(bool){
		"outer": outer, "walk": walk, "readClock": readClock, "raise": raise, "grow": grow,
	} {
		work, turn := work, usualTurn
		if name == "raise" { // The handler has only a few percent of its samples.
			turn *= 6
		}
		jobs[name] = func() { repeat(work, turn) }
	}
	jobs["askParent"] = func() {
		for i := 0; i < 10; i++ {
			askParent(i == 0)
		}
	}
	jobs["converse"], jobs["park"] = converse, park
	jobs["all"] = func() { tellStack(true) }
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); fmt.Println("done") {
		done := make(chan bool)
		go func() {
			jobs[lines.Text()]()
			close(done)
		}()
		<-done
	}
}

func main() { serve() }
