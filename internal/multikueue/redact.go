package multikueue

import (
	"strings"

	"k8s.io/client-go/rest"
)

// Redact takes the token out of a member's error. Something on the way there may quote the request that it refuses.
func Redact(message string, config *rest.Config) string {
	if config.BearerToken == "" {
		return message
	}
	return strings.ReplaceAll(message, config.BearerToken, "[token]")
}
