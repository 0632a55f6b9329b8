package estimator

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"io"
	"math"
	"net"
	"net/http"
	"reflect"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/klog/v2"

	"sluice.dev/sluice/internal/limits"
	"sluice.dev/sluice/internal/nodefit"
)

// Server answers from the nodes that it follows.
type Server struct {
	lock    sync.Mutex
	cluster *nodefit.Cluster
}

// NewServer returns a server that knows of no node until it follows a cluster.
func NewServer(plugins []nodefit.Plugin) *Server {
	return &Server{cluster: nodefit.New(plugins)}
}

// Serve answers the clients whose certificates the credentials verify, until ctx ends.
func (s *Server) Serve(ctx context.Context, listener net.Listener, credentials Credentials) error {
	mux := http.NewServeMux()
	mux.HandleFunc(http.MethodPost+" "+path, s.handle)
	server := &http.Server{Handler: mux, ReadTimeout: time.Minute, WriteTimeout: time.Minute, ErrorLog: klog.NewStandardLogger("INFO")}
	defer context.AfterFunc(ctx, func() { server.Close() })()
	secured := tls.NewListener(listener, &tls.Config{GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) { return credentials.Load() }})
	if err := server.Serve(secured); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

func (s *Server) handle(response http.ResponseWriter, request *http.Request) {
	question, err := readQuestion(http.MaxBytesReader(response, request.Body, limits.BodyBytes))
	if err != nil {
		http.Error(response, "the question is not valid: "+err.Error(), http.StatusBadRequest)
		return
	}
	replicas, err := s.estimate(question)
	if err != nil {
		http.Error(response, err.Error(), http.StatusUnprocessableEntity)
		return
	}
	response.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(response).Encode(answer{&replicas}) // It fails only if the client has gone.
}

func readQuestion(body io.Reader) (question Question, _ error) {
	text, err := io.ReadAll(body)
	if err != nil {
		return question, err
	}
	// A quantity with a huge exponent would take minutes to decode.
	if err := limits.CheckJSON(text, reflect.TypeFor[Question]()); err != nil {
		return question, err
	}
	if err := json.Unmarshal(text, &question); err != nil {
		return question, err
	}
	if len(question.PodSets) == 0 || slices.ContainsFunc(question.PodSets, func(set PodSet) bool { return set.Count < 0 }) {
		return question, errors.New("it needs podSets, and no count may be negative")
	}
	return question, nil
}

func (s *Server) estimate(question Question) (int32, error) {
	var pods int64
	sets := make([]nodefit.PodSet, len(question.PodSets))
	for i, set := range question.PodSets {
		pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: question.Namespace}, Spec: set.Spec}
		sets[i], pods = nodefit.PodSet{Pod: pod, Requests: set.Requests, Count: set.Count}, pods+int64(set.Count)
	}
	if len(sets) == 1 {
		// The refusal of more pods than could ever fit says how many do.
		sets[0].Count, pods = math.MaxInt32, math.MaxInt32
	}
	s.lock.Lock()
	defer s.lock.Unlock()
	switch _, refusal := s.cluster.Fit(sets); {
	case refusal == nil:
		return int32(min(pods, math.MaxInt32)), nil
	case len(sets) == 1:
		return refusal.Placed, refusal.Err
	default:
		return 0, refusal.Err
	}
}
