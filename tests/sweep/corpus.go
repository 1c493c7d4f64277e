// The shapes of code that Go's compiler makes: goroutines whose stacks grow, deferred calls,
// generics, interfaces, and a garbage collection.
package main

import (
	"fmt"
	"runtime"
	"sort"
	"strings"
	"sync"
)

// with_c.go replaces this.
var triple = func(n int) int { return 3 * n }

//go:noinline
func depth(n int) int {
	var room [64]int
	if n == 0 {
		return 0
	}
	room[n%64] = 1
	return depth(n-1) + room[n%64]
}

//go:noinline
func Sum[T int | float64](values []T) (sum T) {
	for _, value := range values {
		sum += value
	}
	return sum
}

func main() {
	var group sync.WaitGroup
	results := make(chan int, 4)
	for i := 1; i <= 4; i++ {
		group.Add(1)
		go func(n int) {
			defer group.Done()
			results <- triple(depth(100 * n))
		}(i)
	}
	group.Wait()
	close(results)
	runtime.GC()

	var all []int
	for result := range results {
		all = append(all, result)
	}
	sort.Ints(all)
	fmt.Println(all, Sum(all), Sum([]float64{1.5, 2}), strings.ToUpper("done"))
}
