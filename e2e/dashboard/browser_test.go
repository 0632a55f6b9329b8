package dashboard

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// otherSite is a name that the browser resolves to loopback. It resolves no other, so nothing leaves the machine.
const otherSite = "other.test"

// browser is shared, because it takes seconds to start. Each tab has storage of its own.
var browser context.Context

// startBrowser relies on chromedp to pass --no-sandbox only as root.
func startBrowser() (stop func(), err error) {
	allocator, kill := chromedp.NewExecAllocator(context.Background(), append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(*chromium),
		chromedp.StartTimeout(2*patience),
		chromedp.DisableGPU,
		chromedp.Flag("disable-quic", true),
		chromedp.Flag("disable-component-update", true),
		chromedp.Flag("no-proxy-server", true),
		chromedp.Flag("host-resolver-rules", "MAP "+otherSite+" 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"),
	)...)
	var closeBrowser func()
	browser, closeBrowser = chromedp.NewContext(allocator)
	return func() { closeBrowser(); kill() }, chromedp.Do(browser)
}

type tab struct {
	t   testing.TB
	ctx context.Context
	// expectsViolations is for a test that tries what the page's policy forbids.
	expectsViolations bool
}

// newTab fails its test if a script throws, or the page breaks its own policy.
func newTab(t testing.TB) *tab {
	if browser == nil {
		t.Skip("needs a browser: run `make test-dashboard`")
	}
	ctx, closeTab := chromedp.NewContext(browser, chromedp.WithNewBrowserContext())
	b := &tab{t: t, ctx: ctx}
	console, logged := chromedp.Console(ctx), make(chan []chromedp.ConsoleMessage)
	go func() {
		var messages []chromedp.ConsoleMessage
		for message, err := range console {
			if err != nil { // The tab has closed.
				break
			}
			messages = append(messages, message)
		}
		logged <- messages
	}()
	t.Cleanup(func() {
		closeTab()
		for _, message := range <-logged {
			isExpected := b.expectsViolations || strings.Contains(message.Text, "Failed to load resource")
			if message.Type == chromedp.ConsoleException || message.Type == chromedp.ConsoleError && !isExpected {
				t.Errorf("the console has: %v", message)
			}
		}
	})
	b.resize(1440, 900)
	return b
}

func run[T any](b *tab, action chromedp.Action[T]) T {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, patience)
	defer cancel()
	result, err := chromedp.Run(ctx, action)
	require.NoError(b.t, err)
	return result
}

// evaluate waits for a promise.
func evaluate[T any](b *tab, format string, args ...any) T {
	b.t.Helper()
	return run(b, chromedp.Evaluate[T](fmt.Sprintf(format, args...), chromedp.EvalAwaitPromise))
}

func (b *tab) open(address string)        { run(b, chromedp.Navigate(address)) }
func (b *tab) resize(width, height int64) { run(b, chromedp.EmulateViewport(width, height)) }
func (b *tab) press(keys string)          { run(b, chromedp.KeyEvent(keys)) }

// strike is one key as a keyboard sends it. press types a key's character even if the page has prevented that.
func (b *tab) strike(key string) {
	_, err := chromedp.Call(b.ctx, input.DispatchKeyEvent, input.DispatchKeyEventParams{Type: "keyDown", Key: key, Text: key})
	require.NoError(b.t, err)
}

// setAddress is for an address that differs only in its fragment, which loads no page.
func (b *tab) setAddress(address string) { evaluate[string](b, "location.href = %q", address) }

func (b *tab) click(selector string) {
	b.t.Helper()
	run(b, chromedp.Click(chromedp.CSS(selector), chromedp.NodeVisible))
}

func (b *tab) prefer(scheme string) {
	_, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}}})
	require.NoError(b.t, err)
}

// textOf is what a user can read in the elements of a selector, with all white space as one blank.
const textOf = `[...document.querySelectorAll(%q)].filter((e) => e.checkVisibility()).map((e) => e.innerText).join(" ").replace(/\s+/g, " ").trim()`

func (b *tab) text(selector string) string { return evaluate[string](b, textOf, selector) }

// await waits until the text of a selector matches a regular expression.
func (b *tab) await(selector, pattern string) {
	b.t.Helper()
	require.EventuallyWithT(b.t, func(t *assert.CollectT) {
		text, err := chromedp.Run(b.ctx, chromedp.Evaluate[string](fmt.Sprintf(textOf, selector)))
		require.NoError(t, err)
		assert.Regexp(t, pattern, text)
	}, patience, poll, selector)
}
