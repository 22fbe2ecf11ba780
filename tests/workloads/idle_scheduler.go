// Goroutines that mostly wait, on several threads, and one job that takes 200 ms.
package main

import (
	"os"
	"runtime"
	"sync"
	"time"
)

var sum int

//go:noinline
func crunch() {
	for start := time.Now(); time.Since(start) < 200*time.Millisecond; {
		for i := 0; i < 100000; i++ {
			sum += i
		}
	}
}

func main() {
	runtime.GOMAXPROCS(4)
	for round := 0; round < 3; round++ {
		var group sync.WaitGroup
		for i := 0; i < 8; i++ {
			in, out, _ := os.Pipe()
			group.Add(1)
			go func() {
				in.Read(make([]byte, 1))
				group.Done()
			}()
			go func() {
				time.Sleep(time.Millisecond)
				out.Write([]byte{1})
			}()
		}
		group.Wait()
		if round == 1 {
			crunch()
		}
		time.Sleep(400 * time.Millisecond)
	}
}
