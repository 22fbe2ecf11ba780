// Keeps some blocks and drops others, a round for each line of input, and then says so.
package main

import (
	"bufio"
	"fmt"
	"os"
	"runtime"
)

var (
	kept    [][]byte
	dropped []byte
	// Set if the program is built with profile.go.
	writeProfile = func() {}
)

func block(size int) []byte { return make([]byte, size) } // Inlined.

//go:noinline
func keep() { kept = append(kept, block(4096)) }

//go:noinline
func drop() { dropped = block(1024) }

func main() {
	fmt.Println("ready")
	for input := bufio.NewScanner(os.Stdin); input.Scan(); {
		for i := 0; i < 16384; i++ {
			keep()
			for j := 0; j < 8; j++ {
				drop()
			}
		}
		runtime.GC()
		runtime.GC()
		writeProfile()
		fmt.Println("done")
	}
}
