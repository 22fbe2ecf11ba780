// An HTTP server whose handlers spend known times. With a certificate and its key it speaks TLS.
// "fetch URL N" is a client instead.
package main

import (
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"strconv"
	"time"
)

//go:noinline
func spin(duration time.Duration) {
	for start := time.Now(); time.Since(start) < duration; {
	}
}

func fetch(url string) {
	response, err := http.Get(url)
	if err != nil {
		panic(err)
	}
	io.Copy(io.Discard, response.Body)
	response.Body.Close()
}

func main() {
	if os.Args[1] == "fetch" {
		transport := http.DefaultTransport.(*http.Transport)
		transport.TLSClientConfig = &tls.Config{InsecureSkipVerify: true}
		count, _ := strconv.Atoi(os.Args[3])
		for ; count > 0; count-- {
			fetch(os.Args[2])
		}
		return
	}
	listener, err := net.Listen("tcp", "127.0.0.1:"+os.Args[1])
	if err != nil {
		panic(err)
	}
	http.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, "ok") })
	http.HandleFunc("/spin", func(w http.ResponseWriter, r *http.Request) {
		spin(8 * time.Millisecond) // Less than the scheduler's slice.
	})
	http.HandleFunc("/nap", func(w http.ResponseWriter, r *http.Request) {
		time.Sleep(100 * time.Millisecond)
	})
	http.HandleFunc("/relay", func(w http.ResponseWriter, r *http.Request) {
		fetch(r.URL.Query().Get("to"))
	})
	http.HandleFunc("/shop.Cart/Total", func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/grpc")
		w.Write([]byte{0, 0, 0, 0, 0})
		w.Header().Set(http.TrailerPrefix+"Grpc-Status", r.URL.Query().Get("status"))
	})
	if len(os.Args) > 2 {
		panic(http.ServeTLS(listener, nil, os.Args[2], os.Args[3]))
	}
	panic(http.Serve(listener, nil))
}
