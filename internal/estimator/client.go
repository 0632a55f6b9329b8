package estimator

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/klog/v2"

	"sluice.dev/sluice/internal/config"
)

const (
	// retryInterval is the least time between two questions to an estimator that fails.
	retryInterval  = time.Second
	maxAnswerBytes = 1024
)

// Member is whose estimator to ask. Its address may be empty, or lack a port.
type Member struct{ Name, Address string }

// Client asks the estimators of many members.
type Client struct {
	options config.Placement
	// services are those in Sluice's namespace, or nil if it stands alone.
	services corev1client.ServiceInterface

	lock  sync.Mutex
	links map[string]*link
}

// link is the way to one estimator.
type link struct {
	Member
	http *http.Client
	// failedAt is zero while it answers. The Client's lock guards it and isRetrying.
	failedAt   time.Time
	isRetrying bool
}

// CredentialsOf are the manager's.
func CredentialsOf(options config.Placement) Credentials {
	return Credentials{CAFile: options.EstimatorCAFile, CertFile: options.EstimatorCertFile, KeyFile: options.EstimatorKeyFile}
}

// NewClient connects to an estimator when it first asks it.
func NewClient(options config.Placement, services corev1client.ServiceInterface) *Client {
	return &Client{options: options, services: services, links: map[string]*link{}}
}

// Ask returns, by member, the answers that come within the timeout. An estimator whose last answer failed is not
// waited for: it is asked on the side until it answers again, for as long as ctx lasts.
func (c *Client) Ask(ctx context.Context, members []Member, question Question) map[string]int32 {
	body, _ := json.Marshal(question) // Encoding these plain types cannot fail.
	answers := map[string]int32{}
	var asking sync.WaitGroup
	c.lock.Lock()
	for _, member := range members {
		switch l := c.linkTo(member); {
		case l.failedAt.IsZero():
			asking.Go(func() { c.ask(ctx, l, body, answers) })
		case !l.isRetrying && time.Since(l.failedAt) >= retryInterval:
			l.isRetrying = true
			go c.ask(ctx, l, body, map[string]int32{})
		}
	}
	c.lock.Unlock()
	asking.Wait()
	return answers
}

func (c *Client) ask(ctx context.Context, l *link, body []byte, answers map[string]int32) {
	limited, cancel := context.WithTimeout(ctx, c.options.EstimatorTimeout)
	defer cancel()
	replicas, err := l.post(limited, c.nameOf(l.Member), body)
	c.lock.Lock()
	defer c.lock.Unlock()
	log, wasFailing := klog.FromContext(ctx).WithValues("member", l.Name), !l.failedAt.IsZero()
	switch l.failedAt, l.isRetrying = (time.Time{}), false; {
	case errors.Is(err, errNoOpinion):
		log.V(2).Info("An estimator cannot judge a Workload", "reason", err)
	case err != nil:
		if l.failedAt = time.Now(); !wasFailing && ctx.Err() == nil {
			log.Error(err, "An estimator fails; until it answers again, its member is judged by its summary")
		}
	default:
		if answers[l.Name] = replicas; wasFailing {
			log.Info("An estimator answers again")
		}
	}
}

// errNoOpinion is the fault of one question, which must not cost the next ones their answer.
var errNoOpinion = errors.New("it has no opinion")

func (l *link) post(ctx context.Context, name string, body []byte) (int32, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, "https://"+name+path, bytes.NewReader(body))
	if err != nil {
		return 0, err
	}
	request.Header.Set("Content-Type", "application/json")
	// This has the request repeated if the estimator has just closed its idle connection.
	request.Header["Idempotency-Key"] = nil
	response, err := l.http.Do(request)
	if err != nil {
		return 0, err
	}
	defer response.Body.Close()
	var given answer
	switch text, err := io.ReadAll(io.LimitReader(response.Body, maxAnswerBytes)); {
	case err != nil:
		return 0, err
	case response.StatusCode == http.StatusBadRequest || response.StatusCode == http.StatusUnprocessableEntity:
		return 0, fmt.Errorf("%w: %q", errNoOpinion, text)
	case response.StatusCode != http.StatusOK || json.Unmarshal(text, &given) != nil || given.MaxReplicas == nil:
		return 0, fmt.Errorf("it answered with status %d and %q", response.StatusCode, text)
	case *given.MaxReplicas < 0:
		return 0, errNoOpinion
	}
	return *given.MaxReplicas, nil
}

// nameOf is that of the estimator's service. Its certificate must have it too, so that no member answers for another.
func (c *Client) nameOf(member Member) string {
	return c.options.EstimatorServicePrefix + "-" + member.Name
}

func (c *Client) linkTo(member Member) *link {
	if l := c.links[member.Name]; l != nil && l.Member == member {
		return l
	}
	c.links[member.Name] = &link{Member: member, http: &http.Client{
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		Transport: &http.Transport{
			DialTLSContext: func(ctx context.Context, _, _ string) (net.Conn, error) { return c.dial(ctx, member) },
			// An idle connection ends on this side first, and that of a replaced link ends by itself.
			IdleConnTimeout: 30 * time.Second, MaxIdleConnsPerHost: 8,
		},
	}}
	return c.links[member.Name]
}

func (c *Client) dial(ctx context.Context, member Member) (net.Conn, error) {
	// A transport lets a dial outlast its request.
	ctx, cancel := context.WithTimeout(ctx, c.options.EstimatorTimeout)
	defer cancel()
	secured, err := CredentialsOf(c.options).Load()
	if err != nil {
		return nil, err
	}
	address, err := c.addressOf(ctx, member)
	if err != nil {
		return nil, err
	}
	secured.ServerName = c.nameOf(member)
	return (&tls.Dialer{Config: secured}).DialContext(ctx, "tcp", address)
}

// addressOf is the member's own, or else that of the service: a Service if there is a host, and else a name in DNS.
func (c *Client) addressOf(ctx context.Context, member Member) (string, error) {
	name, port := c.nameOf(member), strconv.Itoa(c.options.EstimatorPort)
	if _, _, err := net.SplitHostPort(member.Address); err == nil {
		return member.Address, nil
	}
	if member.Address != "" || c.services == nil {
		return net.JoinHostPort(cmp.Or(member.Address, name), port), nil
	}
	// Sluice may list the host's Services, and not get them.
	found, err := c.services.List(ctx, metav1.ListOptions{FieldSelector: fields.OneTermEqualSelector("metadata.name", name).String()})
	if err != nil {
		return "", fmt.Errorf("looking for the Service %s: %w", name, err)
	}
	if len(found.Items) == 0 {
		return "", fmt.Errorf("there is no Service %s in Sluice's namespace, and the MemberCluster has no estimatorAddress", name)
	}
	service := found.Items[0]
	if service.Spec.Type != corev1.ServiceTypeExternalName {
		return net.JoinHostPort(name+"."+service.Namespace+".svc", port), nil
	}
	if ports := service.Spec.Ports; len(ports) > 0 && ports[0].TargetPort.IntVal > 0 {
		port = ports[0].TargetPort.String()
	}
	return net.JoinHostPort(service.Spec.ExternalName, port), nil
}
