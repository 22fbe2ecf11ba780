package main

/*
void c_spin(void);
void c_call_back(int tell);
void c_start_thread(void);
void c_sleep(void);
*/
import "C"

func callC(tell bool) {
	if tell {
		tellStack(false)
	}
	C.c_spin()
}

func callThroughC(tell bool) {
	flag := C.int(0)
	if tell {
		flag = 1
	}
	C.c_call_back(flag)
}

func sleepInC() { C.c_sleep() }

//export calledBack
func calledBack(tell C.int) { spin(tell != 0) }

//export calledByThread
func calledByThread() { repeat(outer, usualTurn) }

// Serve is the entry of the library.
//
//export Serve
func Serve() { serve() }

func init() {
	jobs["callC"] = func() { repeat(callC, usualTurn) }
	jobs["callThroughC"] = func() { repeat(callThroughC, usualTurn) }
	jobs["startThread"] = func() { C.c_start_thread() }
	jobs["sleepInC"] = func() { go func() { sleepInC() }() }
}
