package main

// static int triple(int n) { return 3 * n; }
import "C"

func init() {
	triple = func(n int) int { return int(C.triple(C.int(n))) }
}
