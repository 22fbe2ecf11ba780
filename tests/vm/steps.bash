# What the tests' scripts share. Each runs in the guest, in a directory of its own.
# shellcheck shell=bash

PATH=$PATH:/opt/tests
as=()
patience=60
[[ $HOSTTYPE == x86_64 ]] || patience=600

# Later recordings and workloads are those of a member of the group tracer.
as_member() {
	as=(setpriv --reuid member --regid member --init-groups)
}

# await COMMAND...: until it succeeds.
await() {
	local deadline=$((SECONDS + patience))
	until "$@"; do
		((SECONDS < deadline)) || { echo "timed out waiting for: $*" >&2; return 1; }
		sleep 0.1
	done
}

# A bare `!` would not end the script.
fails() {
	! "$@"
}

is_stopped() {
	[[ $(<"/proc/$1/stat") == *') T '* ]]
}

# start STEP...: runs the workload, as $target, up to its first "stop".
start() {
	"${as[@]}" scripted "$@" &
	target=$!
	await is_stopped "$target"
}

# Lets the workload run to its next "stop".
resume() {
	kill -CONT "$target"
	await is_stopped "$target"
}

# Lets the workload run to its end.
finish() {
	kill -CONT "$target"
	wait "$target"
}

is_live() {
	[[ $(<messages) == *Recording* || ! -d /proc/$recorder ]]
}

# record OPTION...: starts a recording into trace.trc, as $recorder, and waits until it is live.
record() {
	: >messages
	"${as[@]}" tracectl record "$@" 2>>messages &
	recorder=$!
	await is_live
	grep -q Recording messages || { cat messages >&2; return 1; }
}

# Waits for a recording that ends by itself.
recorded() {
	wait "$recorder" || { cat messages >&2; return 1; }
}

interrupt() {
	kill -TERM "$recorder"
	recorded
}

# set_unit PARAMETER VALUE: of the stand-in for Intel PT.
set_unit() {
	echo "$2" >"/sys/module/pt_standin/parameters/$1"
}
