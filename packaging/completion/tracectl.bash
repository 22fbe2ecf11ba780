# Bash completion for tracectl(1). Commands, views and options come from its own --help.
# shellcheck shell=bash

# The first word of each row under a heading of the help on stdin.
_tracectl_section() {
	awk -v heading="$1:" '$0 == heading { on = 1; next } !NF { on = 0 } on { print $1 }'
}

# "OPTION ARGUMENT" for each short and long option of the help on stdin.
_tracectl_options() {
	sed -nE 's/^ +((-.), )?(--[a-z-]+)( ([^ ]+))?.*/\3 \5\n\2 \5/p' | grep '^-'
}

# Offers the lines of stdin that continue the current word, after its last comma.
_tracectl_offer() {
	local word head=${cur%"${cur##*[,+]}"}
	while IFS= read -r word; do
		[[ $head$word != "$cur"* ]] || COMPREPLY+=("$head$word")
	done
}

_tracectl_value() {
	case $1 in
	-p | --pid | -t | --tid) _tracectl_offer < <(ps -e -o pid= | tr -d " ") ;;
	-e | --events) _tracectl_offer < <("${program[@]}" events 2>/dev/null | awk '/^[a-z]/ { print $1 }') ;;
	--unit) _tracectl_offer < <(systemctl list-units --plain --no-legend --state=running 2>/dev/null | awk '{ print $1 }') ;;
	--format) _tracectl_offer < <(_tracectl_section Formats <<<"$help") ;;
	*) [[ $2 != @(FILE|PATH|DIR) ]] || _filedir ;;
	esac
	[[ $2 != +([[:lower:]])\|* ]] || _tracectl_offer < <(tr '|' '\n' <<<"$2")
}

_tracectl() {
	local cur prev words cword help argument first=1 i
	_init_completion -n : || return
	local program=("${1/#\~/$HOME}")
	if [[ ${words[1]} == --socket ]]; then
		((cword > 2)) || { _filedir; return; }
		program+=(--socket "${words[2]}")
		first=3
	fi
	if ((cword == first)); then
		help=$("${program[@]}" --help 2>/dev/null)
		_tracectl_offer < <(if [[ $cur == -* ]]; then
			_tracectl_options <<<"$help" | grep -o '^--[^ ]*'
		else
			_tracectl_section Commands <<<"$help"
		fi)
		return
	fi
	for ((i = first; i < cword; i++)); do
		[[ ${words[i]} != -- ]] || { _command_offset $((i + 1)); return; }
	done

	local command=("${words[first]}")
	if [[ ${command[0]} == report && ${words[first + 1]} != -* ]] && ((cword > first + 1)); then
		command+=("${words[first + 1]}")
	fi
	help=$("${program[@]}" "${command[@]}" --help 2>/dev/null)
	argument=$(_tracectl_options <<<"$help" | awk -v option="$prev" '$1 == option { print $2 }')
	if [[ $argument ]]; then
		_tracectl_value "$prev" "$argument"
		__ltrim_colon_completions "$cur"
	elif [[ $cur == -* ]]; then
		_tracectl_offer < <(_tracectl_options <<<"$help" | grep -o '^--[^ ]*')
	elif [[ ${command[0]} == report ]]; then
		_tracectl_offer < <(_tracectl_section Views <<<"$help")
	elif [[ ${command[0]} == @(snapshot|stop) ]]; then
		_tracectl_offer < <("${program[@]}" list 2>/dev/null | awk '!NF { exit } NR > 1 { print $1 }')
	else
		_filedir
	fi
}

complete -F _tracectl tracectl
