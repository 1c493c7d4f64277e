// Go with some C, which the system's linker puts before Go's code. It prints 16 terms of a series,
// so that a probe inside an instruction changes what it prints.
package main

// static long seed(void) { return 5; }
import "C"

import "fmt"

var history [8]uint64

//go:noinline
func remember(n uint64) {
	history[0], history[1], history[2], history[3] = n^0x0123456789, n^0x1032547698, n^0x2301674589, n^0x3210765498
	history[4], history[5], history[6], history[7] = n^0x4567012389, n^0x5476103298, n^0x6745230189, n^0x7654321098
}

// It is inlined.
func note(n uint64) { remember(n) }

//go:noinline
func term(n uint64) uint64 {
	note(n)
	return history[n%8]%1000 + n
}

//go:noinline
func Larger[T int | float64](a, b T) T {
	if a > b {
		return a
	}
	return b
}

type Counter struct{ total int }

//go:noinline
func (c Counter) Total() int { return c.total }

// Calls through these go by wrappers that the compiler writes.
var larger = Larger[int]
var counter interface{ Total() int } = &Counter{7}

func main() {
	n := uint64(C.seed())
	for i := 0; i < 16; i++ {
		n = term(n)
		fmt.Print(n, " ")
	}
	for i := 0; i < 5; i++ {
		fmt.Print(larger(i, 2)+counter.Total(), " ")
	}
	fmt.Println()
}
