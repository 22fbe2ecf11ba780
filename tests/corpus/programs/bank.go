// A service whose handlers share a mutex with a slow refresher, unless its second argument is "fine".
// With "stuck", the refresher never lets go. The third is the URL of a peer.
package main

import (
	"io"
	"net/http"
	"os"
	"regexp"
	"sync"
	"time"
)

var (
	mutex sync.Mutex
	rates = "1"
)

//go:noinline
func refreshRates(delay time.Duration) {
	mutex.Lock()
	time.Sleep(delay)
	mutex.Unlock()
}

func quote(writer http.ResponseWriter, _ *http.Request) {
	mutex.Lock()
	text := rates
	mutex.Unlock()
	io.WriteString(writer, text)
}

func waitForQuota(http.ResponseWriter, *http.Request) {
	time.Sleep(200 * time.Millisecond)
}

func streamEvents(writer http.ResponseWriter, _ *http.Request) {
	for i := 0; i < 10; i++ {
		io.WriteString(writer, "data: tick\n\n")
		writer.(http.Flusher).Flush()
		time.Sleep(100 * time.Millisecond)
	}
}

func askPeer(writer http.ResponseWriter, _ *http.Request) {
	if response, err := http.Get(os.Args[3]); err == nil {
		io.Copy(writer, response.Body)
		response.Body.Close()
	}
}

var narrowClient = http.Client{Transport: &http.Transport{MaxConnsPerHost: 1}}

func askInTurn(writer http.ResponseWriter, _ *http.Request) {
	if response, err := narrowClient.Get(os.Args[3]); err == nil {
		io.Copy(writer, response.Body)
		response.Body.Close()
	}
}

func validate(http.ResponseWriter, *http.Request) {
	for i := 0; i < 200; i++ {
		regexp.MustCompile(`^([a-z0-9._]{1,40})@([a-z]{2,20}\.)+[a-z]{2,6}$`)
	}
}

func awaitApproval(http.ResponseWriter, *http.Request) {
	<-make(chan bool)
}

var auditMutex sync.Mutex

func audit(http.ResponseWriter, *http.Request) {
	auditMutex.Lock()
	defer auditMutex.Unlock()
	<-make(chan bool)
}

func main() {
	delay := 150 * time.Millisecond
	if os.Args[2] == "fine" {
		delay = 0
	} else if os.Args[2] == "stuck" {
		delay = time.Hour
	}
	go func() {
		for {
			refreshRates(delay)
			time.Sleep(5 * time.Millisecond)
		}
	}()
	http.HandleFunc("/", quote)
	http.HandleFunc("/limited", waitForQuota)
	http.HandleFunc("/events", streamEvents)
	http.HandleFunc("/remote", askPeer)
	http.HandleFunc("/narrow", askInTurn)
	http.HandleFunc("/validate", validate)
	http.HandleFunc("/stuck", awaitApproval)
	http.HandleFunc("/audit", audit)
	panic(http.ListenAndServe("127.0.0.1:"+os.Args[1], nil))
}
