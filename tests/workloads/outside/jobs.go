// For each line of its input, does the job that it names and answers.
package main

import (
	"bufio"
	"fmt"
	"os"
	"sync"
	"syscall"
	"time"
)

const ofdSetLockAndWait = 38

//go:noinline
func crunch(workers int) {
	var group sync.WaitGroup
	end := time.Now().Add(time.Second)
	for i := 0; i < workers; i++ {
		group.Add(1)
		go func() {
			defer group.Done()
			for time.Now().Before(end) {
			}
		}()
	}
	group.Wait()
}

//go:noinline
func claimQueue() {
	file, _ := os.OpenFile("queue.lock", os.O_RDWR, 0)
	defer file.Close()
	lock := syscall.Flock_t{Type: syscall.F_WRLCK}
	for syscall.FcntlFlock(file.Fd(), ofdSetLockAndWait, &lock) == syscall.EINTR {
	}
}

//go:noinline
func awaitReply() {
	ends := make([]int, 2)
	syscall.Pipe2(ends, syscall.O_NONBLOCK)
	reply := make([]byte, 1)
	for end := time.Now().Add(500 * time.Millisecond); time.Now().Before(end); {
		syscall.Read(ends[0], reply)
	}
}

func main() {
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); fmt.Println("done") {
		switch lines.Text() {
		case "crunch":
			crunch(4)
		case "claim":
			claimQueue()
		case "await":
			awaitReply()
		}
	}
}
