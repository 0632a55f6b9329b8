// Image packs one static program into an image archive, in the format of `docker save`. It needs no container
// engine and no base image. The same program gives the same bytes.
//
//	image -name NAME:TAG -arch GOARCH -o ARCHIVE PROGRAM [DEFAULT ARGUMENT...]
package main

import (
	"archive/tar"
	"bytes"
	"encoding/pem"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"testing/fstest"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"golang.org/x/crypto/x509roots/fallback/bundle"
)

// user is numeric, so that a kubelet can tell that it is not root.
const user = "65532:65532"

func main() {
	reference := flag.String("name", "", "the image's `NAME:TAG`")
	arch := flag.String("arch", runtime.GOARCH, "the program's `GOARCH`")
	archive := flag.String("o", "", "the `ARCHIVE` to write")
	flag.Parse()
	if err := write(*archive, *reference, *arch, flag.Args()); err != nil {
		fmt.Fprintln(os.Stderr, "image:", err)
		os.Exit(1)
	}
}

func write(archive, reference, arch string, command []string) error {
	if archive == "" || len(command) == 0 {
		return errors.New("name an archive with -o, and then a program")
	}
	tag, err := name.NewTag(reference)
	if err != nil {
		return fmt.Errorf("-name: %w", err)
	}
	layer, err := newLayer(command[0])
	if err != nil {
		return err
	}
	image, err := mutate.ConfigFile(empty.Image, &v1.ConfigFile{
		OS: "linux", Architecture: arch, RootFS: v1.RootFS{Type: "layers"},
		Config: v1.Config{User: user, Env: []string{"PATH=/bin"}, Entrypoint: []string{"/bin/" + filepath.Base(command[0])}, Cmd: command[1:]},
	})
	if err != nil {
		return err
	}
	if image, err = mutate.AppendLayers(image, layer); err != nil {
		return err
	}
	return tarball.WriteToFile(archive, tag, image)
}

func newLayer(program string) (v1.Layer, error) {
	content, err := os.ReadFile(program)
	if err != nil {
		return nil, err
	}
	var layer bytes.Buffer
	files := tar.NewWriter(&layer)
	err = files.AddFS(fstest.MapFS{
		"bin/" + filepath.Base(program):     {Data: content, Mode: 0o555},
		"etc/ssl/certs/ca-certificates.crt": {Data: publicRoots(), Mode: 0o444},
	})
	if err := errors.Join(err, files.Close()); err != nil {
		return nil, err
	}
	open := func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(layer.Bytes())), nil }
	return tarball.LayerFromOpener(open, tarball.WithCompressedCaching)
}

// publicRoots are for those of a cluster's admission webhooks that have no CA bundle, which Sluice calls too.
func publicRoots() (roots []byte) {
	for root := range bundle.Roots() {
		// A PEM file cannot say that a root is trusted only in part.
		if root.Constraint == nil {
			roots = append(roots, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: root.Certificate})...)
		}
	}
	return roots
}
