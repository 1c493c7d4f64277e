// Goroutines that take turns on few threads, and whose stacks move, in the middle of their calls.
package main

import (
	"runtime"
	"sync"
	"sync/atomic"
	"time"
)

var sink int64

//go:noinline
func tLeaf(mark int64) { atomic.AddInt64(&sink, mark) }

//go:noinline
func grow(depth int) int {
	var room [256]byte
	if depth == 0 {
		return 0
	}
	return grow(depth-1) + int(room[depth%256])
}

//go:noinline
func pause() {
	runtime.Gosched()
	time.Sleep(time.Millisecond)
}

//go:noinline
func tInside() {
	tLeaf(1)
	pause()
	grow(200)
	tLeaf(1)
}

//go:noinline
func tOutside() {
	pause()
	tLeaf(0)
}

//go:noinline
func begin(id int) { atomic.AddInt64(&sink, int64(id)) }

//go:noinline
func end(id int) { atomic.AddInt64(&sink, int64(id)) }

func main() {
	var group sync.WaitGroup
	for id := 0; id < 20; id++ {
		group.Add(1)
		go func(id int) {
			defer group.Done()
			begin(id)
			tOutside()
			tInside()
			time.Sleep(time.Duration(id) * time.Millisecond)
			tOutside()
			end(id)
		}(id)
	}
	group.Wait()
}
