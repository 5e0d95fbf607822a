package places

import "testing"

func TestPlace(t *testing.T) {
	if got := Place(); got != "42nd" {
		t.Fatalf("got %s", got)
	}
}
