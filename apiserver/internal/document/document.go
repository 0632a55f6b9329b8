// Package document turns Go values into what their JSON would decode to, for schema checks and managed fields.
//
// Kubernetes' converter gives the same result, but looks each field's tag up again for each value, and sizes each map
// for all fields. Every write is converted two or three times, and most of a pod template's fields are empty.
package document

import (
	"encoding/base64"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync"

	"sigs.k8s.io/structured-merge-diff/v6/value"
)

// Converter remembers how to convert each type that it has met. Its zero value is ready.
type Converter struct{ plans sync.Map }

type plan struct {
	// custom is set for a type that has its own JSON form.
	custom *value.TypeReflectCacheEntry
	fields []structField
}

type structField struct {
	index int
	// name is empty if the field is inlined.
	name      string
	omitEmpty bool
	isOmitted func(reflect.Value) bool
}

// Convert takes a pointer to a struct.
func (c *Converter) Convert(pointer any) (map[string]any, error) {
	object, v := map[string]any{}, reflect.ValueOf(pointer).Elem()
	return object, c.addFields(object, v)
}

func (c *Converter) planOf(t reflect.Type) *plan {
	if known, ok := c.plans.Load(t); ok {
		return known.(*plan)
	}
	p := new(plan)
	if entry := value.TypeReflectEntryOf(t); entry.CanConvertToUnstructured() {
		p.custom = entry
	} else if t.Kind() == reflect.Struct {
		p.fields = fieldsOf(t)
	}
	c.plans.Store(t, p)
	return p
}

func fieldsOf(t reflect.Type) (fields []structField) {
	for f := range t.Fields() {
		tag := strings.Split(f.Tag.Get("json"), ",")
		own := structField{index: f.Index[0], name: tag[0], omitEmpty: slices.Contains(tag[1:], "omitempty")}
		if own.name == "" && !f.Anonymous {
			own.name = f.Name
		}
		if slices.Contains(tag[1:], "omitzero") {
			own.isOmitted = value.OmitZeroFunc(f.Type)
		}
		if own.name != "-" && f.IsExported() {
			fields = append(fields, own)
		}
	}
	return fields
}

func (c *Converter) addFields(object map[string]any, v reflect.Value) (err error) {
	for _, f := range c.planOf(v.Type()).fields {
		switch content := v.Field(f.index); {
		case f.omitEmpty && isEmpty(content), f.isOmitted != nil && f.isOmitted(content):
		case f.name == "":
			if content = reflect.Indirect(content); content.IsValid() {
				err = c.addFields(object, content)
			}
		default:
			object[f.name], err = c.convert(content)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func isEmpty(v reflect.Value) bool {
	if kind := v.Kind(); kind == reflect.Map || kind == reflect.Slice {
		return v.Len() == 0
	}
	return v.Kind() != reflect.Struct && v.IsZero()
}

func (c *Converter) convert(v reflect.Value) (any, error) {
	if custom := c.planOf(v.Type()).custom; custom != nil {
		return custom.ToUnstructured(v)
	}
	switch kind := v.Kind(); {
	case kind == reflect.String:
		return v.String(), nil
	case kind == reflect.Bool:
		return v.Bool(), nil
	case v.CanInt():
		return v.Int(), nil
	case v.CanFloat():
		return v.Float(), nil
	case kind == reflect.Struct:
		object := map[string]any{}
		return object, c.addFields(object, v)
	case kind != reflect.Pointer && kind != reflect.Map && kind != reflect.Slice:
		return nil, fmt.Errorf("%s has no place in an API type", v.Type())
	case v.IsNil():
		return nil, nil
	case kind == reflect.Pointer:
		return c.convert(v.Elem())
	case kind == reflect.Map:
		return c.convertMap(v)
	case v.Type().Elem().Kind() == reflect.Uint8:
		return base64.StdEncoding.EncodeToString(v.Bytes()), nil
	}
	return c.convertSlice(v)
}

func (c *Converter) convertMap(v reflect.Value) (object map[string]any, err error) {
	object = make(map[string]any, v.Len())
	for entry := v.MapRange(); entry.Next() && err == nil; {
		object[entry.Key().String()], err = c.convert(entry.Value())
	}
	return object, err
}

func (c *Converter) convertSlice(v reflect.Value) (items []any, err error) {
	items = make([]any, v.Len())
	for i := 0; i < len(items) && err == nil; i++ {
		items[i], err = c.convert(v.Index(i))
	}
	return items, err
}
