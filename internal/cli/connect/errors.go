package connect

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/url"
	"slices"
	"strings"

	"al.essio.dev/pkg/shellescape"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

// explained keeps its cause for errors.Is, and need not repeat its words.
type explained struct {
	message string
	cause   error
}

func (e explained) Error() string { return e.message }
func (e explained) Unwrap() error { return e.cause }

// Explain says what to do about an error that any request might meet. It returns others as they are.
func (s *Server) Explain(err error) error {
	if _, done := errors.AsType[explained](err); done || err == nil || errors.Is(err, context.Canceled) {
		return err
	}
	say := func(lines ...string) error {
		return explained{strings.Join(slices.DeleteFunc(lines, func(line string) bool { return line == "" }), "\n"), err}
	}
	// What the command has put around the cause stays.
	instead := func(cause error, format string, args ...any) string {
		return strings.Replace(err.Error(), cause.Error(), fmt.Sprintf(format, args...), 1)
	}
	host := s.Config.Host
	if request, ok := errors.AsType[*url.Error](err); ok {
		if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
			return say(instead(request, "%s is not the server that this kubeconfig was made for: %v", host, request.Err),
				"Ask its administrator for a new kubeconfig.", s.localHint())
		}
		if network, ok := errors.AsType[*net.OpError](err); ok || request.Timeout() || errors.Is(err, io.EOF) {
			cause := request.Err
			if ok {
				cause = network.Err
			}
			advice := "Check that it runs, and that your kubeconfig names the server that you mean."
			if s.isLocal() && !request.Timeout() {
				advice = "Start it with 'sluice serve'."
			}
			// client-go may have added the errors of earlier attempts.
			message, _, _ := strings.Cut(instead(request, "cannot reach %s: %v", host, cause), " - error from a previous attempt")
			return say(message, advice, s.localHint())
		}
	}
	switch status, ok := errors.AsType[*apierrors.StatusError](err); {
	case !ok:
	case apierrors.IsUnauthorized(err):
		return say(instead(status, "%s does not accept this kubeconfig: its user was removed, its login has expired, or it is another server's", host),
			"Log in again, or ask an administrator for a new one.")
	case apierrors.IsForbidden(err) && strings.Contains(status.Error(), " cannot "):
		return say(err.Error(), "'kubectl auth can-i --list' shows what you may do, and an administrator can grant more.")
	case apierrors.IsServiceUnavailable(err):
		return say(err.Error(), "Sluice may be starting. If this lasts, look at its log.")
	case isUnserved(status):
		return say(instead(status, "%s has no Sluice, or one that lacks this API", host),
			"Install Sluice there, or name another server with --context or --kubeconfig.", s.localHint())
	}
	return err
}

// isUnserved tells a path that the server does not have from an object that it does not have.
func isUnserved(err error) bool {
	status, ok := errors.AsType[*apierrors.StatusError](err)
	if !ok {
		return false
	}
	details := status.Status().Details
	return apierrors.IsNotFound(err) && (details == nil || details.Name == "" || apierrors.IsUnexpectedServerError(err))
}

func (s *Server) isLocal() bool {
	local, err := clientcmd.LoadFromFile(s.local)
	return err == nil && slices.Contains(servers(local), s.Config.Host)
}

// localHint is for somebody who has started a server here, while their kubeconfig names another.
func (s *Server) localHint() string {
	if s.local == "" || s.isLocal() {
		return ""
	}
	return "For the server on this machine: export KUBECONFIG=" + shellescape.Quote(s.local)
}

func servers(config *clientcmdapi.Config) (addresses []string) {
	for _, cluster := range config.Clusters {
		addresses = append(addresses, cluster.Server)
	}
	return addresses
}
