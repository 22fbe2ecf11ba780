package main

import (
	"os"
	"runtime/pprof"
)

func init() {
	writeProfile = func() {
		file, _ := os.Create(os.Args[1])
		pprof.WriteHeapProfile(file)
		file.Close()
	}
}
