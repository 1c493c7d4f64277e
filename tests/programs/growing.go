// Recurses until the goroutine's stack has had to grow several times.
package main

import "fmt"

//go:noinline
func descend(depth int) int {
	var frame [32]int
	frame[depth%32] = depth
	if depth == 1 {
		return 1
	}
	return descend(depth-1) + frame[depth%32]
}

func main() {
	fmt.Println("sum", descend(1000))
}
