package admin

import (
	"strings"

	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
)

// actionableWarnings leaves out the deprecation of Endpoints. A Sluice on an older host has made some, so the commands
// look for them on every host, and the user can do nothing about that.
type actionableWarnings struct{ rest.WarningHandler }

func (w actionableWarnings) HandleWarningHeader(code int, agent, text string) {
	if !strings.HasPrefix(text, "v1 Endpoints is deprecated") {
		w.WarningHandler.HandleWarningHeader(code, agent, text)
	}
}

func newDynamicClient(config *rest.Config) (dynamic.Interface, error) {
	config = rest.CopyConfig(config)
	config.WarningHandler = actionableWarnings{config.WarningHandler}
	return dynamic.NewForConfig(config)
}
