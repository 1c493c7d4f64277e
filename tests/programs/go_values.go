// Takes and returns strings, slices, errors and other interfaces.
package main

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
)

type LimitError struct {
	Name  string
	Limit int
}

func (e *LimitError) Error() string { return e.Name }

type Point struct{ X, Y int32 }

//go:noinline
func divide(a, b int) (int, int, error) {
	if b == 0 {
		return -1, -1, errors.New("zero divisor")
	}
	return a / b, a % b, nil
}

//go:noinline
func label(prefix string, parts []string, sizes []int) string {
	return prefix + strings.Join(parts[:len(sizes)], "-")
}

//go:noinline
func load(step int) (size int, err error) {
	switch step {
	case 0:
		_, err = os.Open("/no/such/file")
	case 1:
		_, err = strconv.Atoi("12x")
	case 2:
		err = fmt.Errorf("loading: %w", os.ErrClosed)
	case 3:
		err = &LimitError{"disk", 90}
	}
	return step, err
}

//go:noinline
func describe(values ...any) int { return len(values) }

// Its results are on the stack, which moves while it runs.
//
//go:noinline
func corners(depth int) [2]Point {
	if depth > 0 {
		grow(depth)
	}
	return [2]Point{{1, 2}, {3, 4}}
}

//go:noinline
func grow(depth int) int {
	if depth == 0 {
		return 0
	}
	return grow(depth-1) + 1
}

// It is both inlined and called, so its debug info is in two parts.
func split(_ int8, n int8) (int8, bool) { return n / 2, n%2 == 0 }

var splitter = split

func main() {
	divide(47, 10)
	divide(47, 0)
	label("disk-", []string{"a", "bc"}, []int{11, 22})
	for step := 0; step < 5; step++ {
		load(step)
	}
	describe(7, "text", nil, Point{5, 6}, []int{1})
	corners(100000)
	half, _ := split(1, int8(len(os.Args)))
	splitter(half, 42)
}
