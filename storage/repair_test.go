package storage

import (
	"bytes"
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"sluice.dev/sluice/storage/internal/bolt"
	"sluice.dev/sluice/storage/internal/kv"
)

var damageSeed = flag.Uint64("damage-seed", 1, "seed of the damage to databases and backups")

const pageSize = 4096

func tryOpen(dir string) (*Store, error) {
	engine, err := bolt.Open(dir, bolt.Options{Reserve: 32 << 10})
	return &Store{engine: engine, lastBackup: newLastBackupGauge()}, err
}

func open(t *testing.T, dir string) *Store {
	s, err := tryOpen(dir)
	require.NoError(t, err)
	t.Cleanup(func() { _ = s.engine.Close() }) // Most tests have closed it already.
	return s
}

// set writes over whatever is there.
func set(t *testing.T, s *Store, write kv.Write) {
	outcome, err := s.engine.Write(t.Context(), write)
	if err == nil && outcome.Current != nil {
		write.Expect = outcome.Current.Revision
		_, err = s.engine.Write(t.Context(), write)
	}
	require.NoError(t, err)
}

// contents maps each key to its expiry and value.
func contents(t *testing.T, s *Store) map[string]string {
	all := map[string]string{}
	require.NoError(t, s.engine.Snapshot(func(int64) error { return nil }, func(item kv.Item) error {
		all[item.Key] = fmt.Sprint(item.Expires, " ", string(item.Value))
		return nil
	}))
	return all
}

func save(t *testing.T, s *Store) string {
	path := filepath.Join(t.TempDir(), "saved")
	_, err := SaveBackup(path, func(out io.Writer) error { return s.Backup(t.Context(), out) })
	require.NoError(t, err)
	return path
}

func read(t *testing.T, path string) []byte {
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	return data
}

// populate leaves live keys, deletions, deadlines and history, of which a part is compacted.
func populate(t *testing.T, s *Store, random *rand.Rand) {
	for i := range 300 {
		write := kv.Write{Key: fmt.Sprintf("/registry/things/%040d", random.IntN(150)), Delete: random.IntN(8) == 0}
		for range random.IntN(40) {
			write.Value = fmt.Append(write.Value, random.Int64())
		}
		if random.IntN(3) == 0 {
			write.Expires = time.Now().Add(time.Hour)
		}
		if set(t, s, write); i == 200 {
			require.NoError(t, s.engine.Compact(t.Context(), s.Revision()))
		}
	}
}

// damage does one of the things that disks and people do to a file. earlier is what the file once held.
func damage(random *rand.Rand, whole, earlier []byte) (kind string, _ []byte) {
	data := bytes.Clone(whole)
	page := func() int { return random.IntN(len(data)/pageSize) * pageSize }
	switch at := random.IntN(len(data)); random.IntN(8) {
	case 0:
		return "truncated", data[:at]
	case 1:
		clear(data[page():][:pageSize])
		return "zeroed page", data
	case 2:
		for i := at; i < min(at+512, len(data)); i++ {
			data[i] = byte(random.Int())
		}
		return "garbage", data
	case 3:
		copy(data[page():], whole[page():][:pageSize])
		return "misplaced page", data
	case 4:
		// A meta page that goes back in time is undetectable: the file is then as it was a commit earlier.
		at = min(max(page(), 2*pageSize), len(earlier)-pageSize)
		copy(data[at:], earlier[at:at+pageSize])
		return "stale page", data
	case 5:
		data[at] ^= 1 << random.IntN(8)
		return "flipped bit", data
	case 6:
		data[random.IntN(2)*pageSize+random.IntN(80)] ^= 1 << random.IntN(8)
		return "flipped bit in the first headers", data
	}
	data[page()+random.IntN(96)] ^= 1 << random.IntN(8)
	return "flipped bit in a page's headers", data
}

func TestDamagedDatabaseOpensWholeOrIsRefused(t *testing.T) {
	t.Parallel()
	random, dir := rand.New(rand.NewPCG(*damageSeed, 0)), t.TempDir()
	s, path := open(t, dir), filepath.Join(dir, "sluice.db")
	populate(t, s, random)
	earlier := read(t, path)
	populate(t, s, random)
	beforeLast := contents(t, s)
	set(t, s, kv.Write{Key: "/last"})
	want, revision, whole := contents(t, s), s.Revision(), read(t, path)
	require.NoError(t, s.engine.Close())

	outcomes := map[string]int{}
	for i := range 500 {
		kind, data := damage(random, whole, earlier)
		require.NoError(t, os.WriteFile(path, data, 0o600))
		report, verdict := Check(dir)
		s, err := tryOpen(dir)
		require.Equal(t, fmt.Sprint(verdict), fmt.Sprint(err), "copy %d, %s: a check and a start agree", i, kind)
		if err != nil {
			require.ErrorContains(t, err, path)
			require.ErrorContains(t, err, "sluice restore")
			require.True(t, bytes.Equal(data, read(t, path)), "copy %d, %s: the file was changed", i, kind)
			outcomes["refused"]++
			continue
		}
		if report.LostMeta {
			require.Contains(t, []map[string]string{want, beforeLast}, contents(t, s), "copy %d, %s", i, kind)
			require.Greater(t, s.engine.CompactRevision(), revision, "no revision is used again")
			outcomes["opened with a warning"]++
		} else {
			require.Equal(t, want, contents(t, s), "copy %d, %s", i, kind)
			require.Equal(t, revision, s.Revision())
			outcomes["whole"]++
		}
		require.NoError(t, s.engine.Compact(t.Context(), s.Revision()))
		require.NoError(t, s.engine.Close())
		_, err = Check(dir)
		require.NoError(t, err, "copy %d, %s: writing has spread the damage", i, kind)
	}
	t.Log(outcomes)
	require.Len(t, outcomes, 3)
}

func TestDamagedBackupIsRefused(t *testing.T) {
	t.Parallel()
	random, s := rand.New(rand.NewPCG(*damageSeed, 0)), open(t, t.TempDir())
	populate(t, s, random)
	earlier := read(t, save(t, s))
	populate(t, s, random)
	path, dir := save(t, s), filepath.Join(t.TempDir(), "data")
	whole := read(t, path)
	for refused := 0; refused < 500; {
		kind, data := damage(random, whole, earlier)
		if bytes.Equal(data, whole) {
			continue
		}
		require.NoError(t, os.WriteFile(path, data, 0o600))
		_, err := Restore(path, dir)
		require.ErrorContains(t, err, path, kind)
		require.NoDirExists(t, dir)
		refused++
	}
}

func TestRestoreKeepsTheIdentityThatItCanRead(t *testing.T) {
	t.Parallel()
	spoil := func(text string) func([]byte) []byte {
		return func(data []byte) []byte { return bytes.ReplaceAll(data, []byte(text), []byte(strings.ToUpper(text))) }
	}
	for name, c := range map[string]struct {
		damage  func([]byte) []byte
		revived []string
	}{
		"whole":             {func(data []byte) []byte { return data }, nil},
		"damaged elsewhere": {spoil("later thing"), nil},
		// The record before it is intact, and must not be taken for the current one.
		"damaged users":     {spoil("nobody"), []string{"users"}},
		"no trace of users": {spoil("/private/users"), []string{"users"}},
		"damaged authority": {spoil("new authority"), []string{"ca"}},
		"empty":             {func([]byte) []byte { return nil }, []string{"ca", "users"}},
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			s, database := open(t, dir), filepath.Join(dir, "sluice.db")
			set(t, s, kv.Write{Key: "/registry/thing", Value: []byte("thing"), Expires: time.Now().Add(time.Hour)})
			set(t, s, kv.Write{Key: "/private/ca", Value: []byte("authority")})
			set(t, s, kv.Write{Key: "/private/users", Value: []byte("alice")})
			want, path := contents(t, s), save(t, s)
			set(t, s, kv.Write{Key: "/registry/thing", Value: []byte("later thing")})
			set(t, s, kv.Write{Key: "/private/users", Value: []byte("bob")})
			set(t, s, kv.Write{Key: "/private/users", Value: []byte("nobody")})
			set(t, s, kv.Write{Key: "/private/ca", Value: []byte("new authority")})
			_, err := Restore(path, dir)
			require.ErrorContains(t, err, "in use by another server")
			seen := s.Revision()
			require.NoError(t, s.engine.Close())
			former := c.damage(read(t, database))
			require.NoError(t, os.WriteFile(database, former, 0o600))

			restored, err := Restore(path, dir)
			require.NoError(t, err)
			require.Equal(t, c.revived, restored.Revived)
			require.Len(t, restored.Overruled, 2-len(c.revived))
			require.True(t, bytes.Equal(former, read(t, restored.Aside)))
			for name, later := range map[string]string{"ca": "0 new authority", "users": "0 nobody"} {
				if !slices.Contains(c.revived, name) {
					want["/private/"+name] = later
				}
			}
			s = open(t, dir)
			require.Equal(t, want, contents(t, s))
			page, err := s.engine.Read(t.Context(), kv.Query{Range: kv.Key("/registry/thing")})
			require.NoError(t, err)
			require.Greater(t, page.Entries[0].Revision, seen)
			require.ErrorIs(t, s.Follow(t.Context(), seen, nil), kv.ErrCompacted)
		})
	}
}

func TestRestoreMovesOnWhenTheClockIsBehind(t *testing.T) {
	dir := t.TempDir()
	engine, err := bolt.Open(dir, bolt.Options{FirstRevision: time.Now().AddDate(10, 0, 0).UnixMicro(), Reserve: 32 << 10})
	require.NoError(t, err)
	s := &Store{engine: engine}
	path := save(t, s)
	set(t, s, kv.Write{Key: "/later"})
	require.NoError(t, engine.Close())
	restored, err := Restore(path, t.TempDir())
	require.NoError(t, err)
	require.Greater(t, restored.Revision, s.Revision())
}

func TestInterruptedRestoreIsNotTakenForAFirstStart(t *testing.T) {
	s := open(t, t.TempDir())
	set(t, s, kv.Write{Key: "/thing"})
	want, path, dir := contents(t, s), save(t, s), t.TempDir()
	// crash leaves the directory as a restore has it halfway.
	crash := func() {
		offline, err := bolt.LockOrCreate(dir)
		require.NoError(t, err)
		halfway := t.TempDir()
		_, _, err = offline.Replace(func(yield func(kv.Item, error) bool) {
			require.NoError(t, os.CopyFS(halfway, os.DirFS(dir)))
			yield(kv.Item{}, io.ErrUnexpectedEOF)
		}, 0)
		require.ErrorIs(t, err, io.ErrUnexpectedEOF)
		require.NoError(t, offline.Close())
		dir = halfway
	}
	crash()
	_, err := tryOpen(dir)
	require.ErrorContains(t, err, "run `sluice restore` again")
	_, err = Restore(path, dir)
	require.NoError(t, err)

	crash()
	require.Equal(t, want, contents(t, open(t, dir)), "a former database stays in force")
	entries, err := os.ReadDir(dir)
	require.NoError(t, err)
	require.Len(t, entries, 2, "only the database and its lock are left")
}

func TestRepairLeavesAnotherDirectoryAlone(t *testing.T) {
	dir := t.TempDir()
	_, err := Check(dir)
	require.ErrorContains(t, err, dir+" is no data directory")
	_, _, err = Defragment(dir)
	require.ErrorContains(t, err, dir+" is no data directory")
	_, err = CheckBackup(dir)
	require.ErrorContains(t, err, "--data-dir")
	require.NoError(t, os.Remove(dir), "it is still empty")
}

func TestBackupReplacesOnlyABackup(t *testing.T) {
	dir := t.TempDir()
	s, link := open(t, dir), filepath.Join(dir, "link")
	earlier := save(t, s)
	require.NoError(t, os.Symlink(earlier, link))
	write := func(out io.Writer) error { return s.Backup(t.Context(), out) }
	for path, want := range map[string]string{filepath.Join(dir, "sluice.db"): "is not a backup", link: "not a regular file", dir: "not a regular file", "": "is empty"} {
		_, err := SaveBackup(path, write)
		require.ErrorContains(t, err, want)
	}
	for _, size := range []int64{20, 0} {
		require.NoError(t, os.Truncate(earlier, size))
		_, err := SaveBackup(earlier, write)
		require.NoError(t, err)
	}
}

func TestDefragmentShrinksAndChangesNothing(t *testing.T) {
	dir := t.TempDir()
	s := open(t, dir)
	set(t, s, kv.Write{Key: "/large", Value: make([]byte, 1<<20)})
	set(t, s, kv.Write{Key: "/large", Delete: true})
	populate(t, s, rand.New(rand.NewPCG(1, 0)))
	history := kv.Query{Range: kv.Prefix("/"), Revision: s.engine.CompactRevision()}
	past, err := s.engine.Read(t.Context(), history)
	require.NoError(t, err)
	want := contents(t, s)
	require.NoError(t, s.engine.Close())

	before, after, err := Defragment(dir)
	require.NoError(t, err)
	require.Less(t, after.Size, before.Size/2)
	s = open(t, dir)
	require.Equal(t, want, contents(t, s))
	again, err := s.engine.Read(t.Context(), history)
	require.NoError(t, err)
	require.Equal(t, past, again)
}

func TestPeriodicBackupsKeepTheNewestOfTheirOwn(t *testing.T) {
	s, dir := open(t, t.TempDir()), t.TempDir()
	own, _, err := s.backupsIn(t.Context(), dir)
	require.NoError(t, err)
	// One is from a time when the clock was ahead, and a crash has left another unfinished.
	ahead, mine := time.Date(2100, 1, 1, 0, 0, 0, 0, time.UTC), filepath.Join(dir, "sluice-mine.backup")
	for _, path := range []string{own.path(ahead), mine, filepath.Join(dir, "."+filepath.Base(own.path(ahead))+"123")} {
		require.NoError(t, os.WriteFile(path, nil, 0o600))
	}
	rotate := func(s *Store) []string {
		for range 3 {
			require.NoError(t, s.rotateBackups(t.Context(), dir, 2))
		}
		paths, err := filepath.Glob(filepath.Join(dir, "*"))
		require.NoError(t, err)
		return paths
	}
	kept := []string{own.path(ahead.Add(2 * time.Millisecond)), own.path(ahead.Add(3 * time.Millisecond)), mine}
	require.Equal(t, kept, rotate(s))

	afterLoss := rotate(open(t, t.TempDir()))
	require.Subset(t, afterLoss, kept, "a server that has started empty keeps what could bring its data back")
	require.Len(t, afterLoss, 5)

	restored := t.TempDir()
	_, err = Restore(kept[1], restored)
	require.NoError(t, err)
	afterRestore := rotate(open(t, restored))
	require.Len(t, afterRestore, 5, "a restored server goes on with its series")
	require.NotContains(t, afterRestore, kept[1])
}
