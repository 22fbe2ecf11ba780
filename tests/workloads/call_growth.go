// Goroutines whose stacks grow and move, and which change threads, inside a traced function.
package main

import (
	"fmt"
	"runtime"
)

//go:noinline
func descend(depth int, seed int) int {
	var padding [64]int
	padding[depth%64] = seed
	if depth == 0 {
		runtime.GC()
		return seed
	}
	if depth%50 == 0 {
		runtime.Gosched()
	}
	return descend(depth-1, seed) + padding[depth%64]
}

func main() {
	results := make(chan int)
	for seed := 1; seed <= 4; seed++ {
		go func(seed int) { results <- descend(499, seed) }(seed)
	}
	fmt.Println(<-results + <-results + <-results + <-results)
}
