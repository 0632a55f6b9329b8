package decision

import "sluice.dev/sluice/internal/amount"

// postings is a usage on the accounts of one node, without its zeros. It is for a request that is charged often, and
// saves looking those accounts up.
type postings []posting

type posting struct {
	account *account
	size    amount.Amount
}

func (n *node) post(u usage) postings {
	all := make(postings, 0, len(u))
	for at, size := range u {
		if size != (amount.Amount{}) {
			all = append(all, posting{n.account(at), size})
		}
	}
	return all
}

func (all postings) charge(sign int) {
	for _, p := range all {
		p.account.charge(signed(p.size, sign))
	}
}

func (all postings) fit() bool {
	for _, p := range all {
		if p.size.Exceeds(p.account.available()) {
			return false
		}
	}
	return true
}
