// Calls on goroutines: ones whose stack grows, ones that sleep, and one that panics.
package main

import (
	"fmt"
	"os"
	"sync"
	"time"
)

type request struct {
	id   int
	path string
}

//go:noinline
func descend(n int) int {
	var padding [16]int
	padding[n%16] = 1
	if n == 0 {
		return 0
	}
	return descend(n-1) + padding[n%16]
}

//go:noinline
func nap(id int) int {
	time.Sleep(20 * time.Millisecond)
	return id + 1000
}

//go:noinline
func fail(n int) int {
	if n > 0 {
		panic("failed")
	}
	return n
}

//go:noinline
func survive(n int) (result int) {
	defer func() {
		if recover() != nil {
			result = -1
		}
	}()
	return fail(n)
}

//go:noinline
func serve(name string, req *request, body []byte) int {
	return len(name) + req.id + len(body)
}

// Its symbol, main.cold, is what GCC would call a fragment of main.
//
//go:noinline
func cold(n int) int {
	return n + 1
}

func main() {
	switch os.Args[1] {
	case "descend":
		fmt.Println("result", descend(3000))
	case "nap":
		var group sync.WaitGroup
		for id := 0; id < 40; id++ {
			group.Add(1)
			go func(id int) {
				defer group.Done()
				nap(id)
			}(id)
		}
		group.Wait()
		fmt.Println("result 0")
	case "panic":
		fmt.Println("result", survive(0)+survive(1))
	case "cold":
		fmt.Println("result", cold(4))
	case "serve":
		fmt.Println("result", serve(os.Args[1][:3], &request{7, "/index"}, []byte("body")))
	}
}
