// Exported prints the exported names of the packages in some directories, with their fields and methods.
//
//	exported DIR...
package main

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"log"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

func main() {
	var names []string
	for _, dir := range os.Args[1:] {
		paths, err := filepath.Glob(filepath.Join(dir, "*.go"))
		if err != nil {
			log.Fatal(err)
		}
		for _, path := range paths {
			if strings.HasSuffix(path, "_test.go") {
				continue
			}
			file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.SkipObjectResolution)
			if err != nil {
				log.Fatal(err)
			}
			for _, name := range exportsOf(file) {
				names = append(names, file.Name.Name+"."+name)
			}
		}
	}
	slices.Sort(names)
	fmt.Println(strings.Join(names, "\n"))
}

func exportsOf(file *ast.File) (names []string) {
	ast.FileExports(file)
	var owner string
	ast.Inspect(file, func(node ast.Node) bool {
		switch node := node.(type) {
		case *ast.FuncDecl:
			if node.Recv == nil {
				names = append(names, node.Name.Name)
			} else if receiver := strings.TrimPrefix(types.ExprString(node.Recv.List[0].Type), "*"); ast.IsExported(receiver) {
				names = append(names, receiver+"."+node.Name.Name)
			}
			return false
		case *ast.TypeSpec:
			owner = node.Name.Name
			names = append(names, owner)
		case *ast.Field:
			for _, name := range node.Names {
				names = append(names, owner+"."+name.Name)
			}
			return false
		case *ast.ValueSpec:
			for _, name := range node.Names {
				names = append(names, name.Name)
			}
			return false
		}
		return true
	})
	return names
}
