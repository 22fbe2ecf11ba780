#include "arch/stack_walk.h"

#include "arch/arch.h"

void walk_init(struct stack_walk *walk, const struct stack_snapshot *snapshot)
{
	walk->abi = *snapshot->abi;
	memcpy(walk->registers, snapshot->registers, sizeof(walk->registers));
	walk->ip_is_return = snapshot->ip_is_return;
	walk->followed_frame_pointer = walk->missed = false;
	walk->snapshot = snapshot;
	walk->piece = snapshot->piece_count ? snapshot->pieces[0] : (struct stack_piece){ 0 };
}

static bool piece_holds(const struct stack_piece *piece, uint64_t address)
{
	return address - piece->address < piece->bytes.size;
}

static bool walk_choose_piece(struct stack_walk *walk, uint64_t address)
{
	if (piece_holds(&walk->piece, address))
		return true;
	for (size_t i = 0; i < walk->snapshot->piece_count; i++) {
		if (piece_holds(&walk->snapshot->pieces[i], address)) {
			walk->piece = walk->snapshot->pieces[i];
			return true;
		}
	}
	walk->missed = true;
	walk->missed_address = address;
	return false;
}

/* In parts, since a word may lie across two pieces. */
bool walk_read_slowly(struct stack_walk *walk, uint64_t address, uint64_t *ret)
{
	uint64_t word = 0;
	for (size_t done = 0, size; done < walk->abi.word_size; done += size) {
		if (!walk_choose_piece(walk, address + done))
			return false;
		size_t offset = address + done - walk->piece.address;
		size = MIN(walk->abi.word_size - done, walk->piece.bytes.size - offset);
		memcpy((char *)&word + done, walk->piece.bytes.data + offset, size);
	}
	*ret = word;
	return true;
}

bool snapshot_leave_frame(struct stack_snapshot *snapshot, uint64_t frame)
{
	const struct abi *abi = snapshot->abi;
	struct stack_walk walk;
	walk_init(&walk, snapshot);
	snapshot->registers[abi->sp] = frame + 2UL * abi->word_size;
	snapshot->ip_is_return = true;
	uint64_t *registers = snapshot->registers;
	if (!walk_read(&walk, frame, &registers[abi->fp]) ||
	    !walk_read(&walk, frame + abi->word_size, &registers[abi->ip]))
		return false;
	registers[abi->link] = registers[abi->ip] &= abi->arch->address_mask;
	return abi->link == abi->ip || walk_read(&walk, registers[abi->sp], &registers[abi->sp]);
}

bool snapshot_return(struct stack_snapshot *snapshot)
{
	const struct abi *abi = snapshot->abi;
	struct stack_walk walk;
	walk_init(&walk, snapshot);
	snapshot->ip_is_return = true;
	if (abi->link != abi->ip) {
		snapshot->registers[abi->ip] = snapshot->registers[abi->link] &=
			abi->arch->address_mask;
		return true;
	}
	snapshot->registers[abi->sp] += abi->word_size;
	return walk_read(&walk, walk.registers[abi->sp], &snapshot->registers[abi->ip]);
}
