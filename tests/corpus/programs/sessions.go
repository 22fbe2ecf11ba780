// Makes objects at a steady rate after a line of input, and with "leak" keeps them all.
package main

import (
	"fmt"
	"os"
	"time"
)

var sessions [][]byte

//go:noinline
func openSession() {
	session := make([]byte, 32<<10)
	for i := 0; i < len(session); i += 512 {
		session[i] = 1
	}
	sessions = append(sessions, session)
	if os.Args[1] != "leak" && len(sessions) > 500 {
		sessions[0] = nil
		sessions = sessions[1:]
	}
}

func main() {
	fmt.Println("ready")
	fmt.Scanln()
	for start, made := time.Now(), int64(0); ; time.Sleep(5 * time.Millisecond) {
		for ; made < time.Since(start).Milliseconds(); made++ {
			openSession()
		}
	}
}
