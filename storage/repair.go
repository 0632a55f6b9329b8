package storage

import (
	"bytes"
	"os"
	"slices"
	"strings"

	"sluice.dev/sluice/storage/internal/bolt"
	"sluice.dev/sluice/storage/internal/kv"
)

// Report describes a database that is whole.
type Report = bolt.Report

// Check verifies the database of a server that is stopped, as its start would.
func Check(dir string) (Report, error) {
	offline, err := bolt.Lock(dir)
	if err != nil {
		return Report{}, err
	}
	defer offline.Close()
	return offline.Check()
}

// Defragment gives the free pages of a stopped server's database back to the disk.
func Defragment(dir string) (before, after Report, err error) {
	offline, err := bolt.Lock(dir)
	if err != nil {
		return before, after, err
	}
	defer offline.Close()
	return offline.Defragment()
}

// Restored is what a restore has done.
type Restored struct {
	Backup BackupInfo
	// Revision is above any that clients have seen.
	Revision int64
	// Aside is the path of the former database, or empty if there was none.
	Aside string
	// KeptIdentity says that the former database had an authority or users that could be read. They stay in force.
	KeptIdentity bool
	// Revived names the values of LoadOrCreate that are the backup's, because the former database had none to read.
	Revived []string
	// Overruled names those of which the backup has another value than the one that stays.
	Overruled []string
}

// isIdentity tells the values of LoadOrCreate, which are the authorities and the users, from all other keys.
func isIdentity(key string) bool {
	name, isPrivate := strings.CutPrefix(key, privatePrefix)
	return isPrivate && !strings.Contains(name, "/")
}

// Restore replaces the database of a stopped server. It changes nothing unless the backup is whole.
func Restore(path, dir string) (restored Restored, err error) {
	file, err := os.Open(path)
	if err != nil {
		return restored, err
	}
	defer file.Close()
	b, err := verifyBackup(file, path)
	if err != nil {
		return restored, err
	}
	offline, err := bolt.LockOrCreate(dir)
	if err != nil {
		return restored, err
	}
	defer offline.Close()
	current, err := offline.Salvage(isIdentity)
	if err != nil {
		return restored, err
	}
	restored = Restored{Backup: infoOf(b), KeptIdentity: len(current.Items) > 0}
	revision, aside, err := offline.Replace(func(yield func(kv.Item, error) bool) {
		for _, item := range current.Items {
			if !yield(item, nil) {
				return
			}
		}
		for item, err := range b.Items() {
			if superseded := err == nil && restored.supersedes(current.Items, item); !superseded && !yield(item, err) {
				return
			}
		}
	}, max(b.Revision, current.Revision))
	restored.Revision, restored.Aside = revision, aside
	return restored, err
}

// supersedes reports whether one of the kept items takes the place of one of the backup, and notes the outcome.
func (r *Restored) supersedes(kept []kv.Item, item kv.Item) bool {
	if !isIdentity(item.Key) {
		return false
	}
	name, i := strings.TrimPrefix(item.Key, privatePrefix), slices.IndexFunc(kept, func(k kv.Item) bool { return k.Key == item.Key })
	if i < 0 {
		r.Revived = append(r.Revived, name)
	} else if !bytes.Equal(kept[i].Value, item.Value) {
		r.Overruled = append(r.Overruled, name)
	}
	return i >= 0
}
