package apiserver

import (
	"k8s.io/apiserver/pkg/server"
	"k8s.io/apiserver/pkg/server/dynamiccertificates"

	"sluice.dev/sluice/apiserver/internal/auth"
	"sluice.dev/sluice/internal/users"
)

func standAlone(config *server.Config, c Config) (_ *auth.Authenticator, err error) {
	config.SecureServing.Cert = c.Serving
	if config.SecureServing.ClientCA, err = dynamiccertificates.NewStaticCAContent("clients", c.ClientCA); err != nil {
		return nil, err
	}
	authenticator, err := auth.NewAuthenticator(c.ClientCA, c.Users)
	config.LoopbackClientConfig = c.Loopback
	config.Authentication.Authenticator, config.Authorization.Authorizer = authenticator, auth.Policy{Roster: c.Users}.Authorizer()
	return authenticator, err
}

// installUsers serves what a host would: the users themselves, and their questions about their own access.
func (s *Server) installUsers(roster *users.Roster) error {
	handler := auth.UsersHandler(roster, s.codecs)
	s.generic.Handler.NonGoRestfulMux.Handle(users.Path, handler)
	s.generic.Handler.NonGoRestfulMux.UnlistedHandlePrefix(users.Path+"/", handler)
	return s.generic.InstallAPIGroups(auth.Policy{Roster: roster}.Reviews(s.scheme, s.codecs)...)
}
