# Prints a page with its style sheets and scripts, which are in `directory`, copied into it.

function inline(tag, name, line, status) {
	print "<" tag ">"
	while ((status = (getline line <(directory "/" name))) > 0)
		print line
	if (status < 0) {
		print "cannot read " directory "/" name >"/dev/stderr"
		exit 1
	}
	print "</" tag ">"
}

BEGIN { FS = "\"" }
/<link rel="stylesheet"/ { inline("style", $4); next }
/<script src=/ { inline("script", $2); next }
{ print }
