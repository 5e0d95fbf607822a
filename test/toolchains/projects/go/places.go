package places

import "github.com/dustin/go-humanize"

func Place() string { return humanize.Ordinal(41) }
