/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* The bytes that targets move through sockets, on their way to the writer's parsers. */
#pragma once

#include "wire/records.h"

#define PIECE_SIZE_LIMIT 8192

enum {
	RAW_PIECE = RAW_REQUEST_FIRST,
	RAW_SOCKET_END,
};

/* Where a system call has its bytes. The descriptor is its first argument, but for splice. */
enum transfer_method {
	TRANSFER_NONE,
	TRANSFER_BUFFER,
	TRANSFER_ADDRESSED_BUFFER, /* sendto and recvfrom */
	TRANSFER_VECTORS,
	TRANSFER_MESSAGE,
	TRANSFER_MESSAGES,
	TRANSFER_FILE, /* They never pass through its memory. */
	TRANSFER_SPLICE,
	TRANSFER_SHUTDOWN,
	TRANSFER_CLOSE,
	TRANSFER_IO_URING,
	TRANSFER_POLL,
	TRANSFER_32BIT,	     /* Only counted, if its descriptor is a socket, */
	TRANSFER_SOCKETCALL, /* or in any case. */
};

struct transfer_rule {
	__u8 method; /* enum transfer_method */
	__u8 sends;
	__u8 flags_arg; /* The MSG_ flags of a call that receives, counting from 1; or 0. */
	__u8 unused;
};

enum piece_flag {
	PIECE_SENT = 1,
	PIECE_SEQUENCED = 2, /* The positions are TCP's sequence numbers. */
	PIECE_DATAGRAM = 4,
	PIECE_ADDRESS = 8,     /* Its bytes are the struct sockaddr of the datagram that follows. */
	PIECE_EARLY = 16,      /* Another thread had not yet returned from sending. */
	PIECE_AFTER_POLL = 32, /* See REQUEST_AFTER_POLL. */
};

/* What the pieces of one call, or of one of its messages, have in common. */
struct piece_origin {
	__u64 file;    /* The id of a raw_file record. */
	__u64 session; /* Stands for the TLS library's object, if the bytes are from inside it. */
	__u64 goroutine;
	/* With PIECE_SEQUENCED: of the call's first byte, and of the next that the socket sends. */
	__u32 position, sent_position;
	__u32 missed; /* How many pieces, of any socket, have not been recorded so far. */
	__u32 total;
	/* How long a call that sent took, or how long what was received had lain in the socket. */
	__u32 delay_us;
};

/* A run of a call's bytes. Those between two pieces were not copied; the last ends at `total`. */
struct raw_piece {
	struct record header;
	struct piece_origin origin;
	__u32 offset;
	__u16 size;
	__u16 flags; /* enum piece_flag */
	char bytes[];
};

enum socket_ending {
	ENDS_RECEIVING = 1,
	ENDS_SENDING = 2,
	ENDS_SOCKET = 4,
};

struct raw_socket_end {
	struct record header;
	__u64 file; /* Or a session. */
	__u32 missed;
	__u32 ending; /* enum socket_ending */
};

/* A thread's way through the buffers of the call that is returning. Too large for BPF's stack. */
struct transfer_walk {
	struct piece_origin origin;
	__u64 entered; /* When the call began, if it sends. */
	__u64 time;
	__u64 messages, vectors, base; /* Addresses in the target. */
	__u32 messages_left, vectors_left, bytes_left;
	__u32 offset, head_end; /* From head_end on, only the tail is copied. */
	__u32 flags;
	__u64 last_file; /* The socket that the thread used last, and in which direction. */
	__u32 last_flags;
	__u32 after_poll;	   /* PIECE_AFTER_POLL, or 0. */
	__u32 encrypted_queued_us; /* The most, of what the TLS library has read in its call. */
};
