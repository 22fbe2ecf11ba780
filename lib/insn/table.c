#include "insn/table.h"

#include "insn/decode.h"

const struct insn_function *insn_table_function(struct insn_table *table, const char *name,
						const char *object)
{
	struct bytes shown = bytes_of_string(name && *name ? name : "[unknown]");
	table->key.size = 0;
	buf_put(&table->key, shown.data, shown.size);
	buf_put(&table->key, "", 1);
	buf_put(&table->key, object, object ? strlen(object) : 0);
	if (table->key.failed)
		return NULL;
	uint32_t id = intern_add(&table->function_keys, table->key.data, table->key.size);
	if (!id || !vec_ensure(&table->functions, id))
		return NULL;
	struct insn_function **slot = &table->functions.items[id - 1];
	if (!*slot && (*slot = malloc(sizeof(**slot)))) {
		const char *key = (const char *)intern_get(&table->function_keys, id).data;
		**slot = (struct insn_function){ id - 1, key, key + shown.size + 1,
						 strstr(key, "setjmp") };
	}
	return *slot;
}

static uint32_t block_id(struct insn_table *table, const struct insn *insns, uint32_t count)
{
	table->key.size = 0;
	buf_put_varint(&table->key, insns->ip);
	for (const struct insn *insn = insns; insn < insns + count; insn++) {
		buf_put_varint(&table->key, (uint64_t)insn->function->index << 2 |
						    insn->entry << 1 | insn->mode32);
		buf_put_sized(&table->key, (struct bytes){ insn->code, insn->size });
	}
	return table->key.failed ? 0
				 : intern_add(&table->block_keys, table->key.data, table->key.size);
}

const struct insn_block *insn_table_block(struct insn_table *table, const struct insn *insns,
					  uint32_t count)
{
	uint32_t id = block_id(table, insns, count);
	if (!id || !vec_ensure(&table->blocks, id))
		return NULL;
	struct insn_block **slot = &table->blocks.items[id - 1];
	if (*slot)
		return *slot;
	struct insn_block *block = calloc(1, sizeof(*block) + sizeof(struct block_tally) +
						     count * (sizeof(*insns) + sizeof(uint64_t)));
	if (!block)
		return NULL;
	block->index = id - 1;
	block->count = count;
	for (uint32_t i = 0; i < count; i++) {
		block->insns[i] = insns[i];
		insn_decode(&block->insns[i], (struct bytes){ insns[i].code, insns[i].size });
		/* The engine knows better: Valgrind runs a client request as one instruction. */
		block->insns[i].size = insns[i].size;
	}
	return *slot = block;
}

void insn_table_deinit(struct insn_table *table)
{
	vec_for_each(&table->functions, function)
		free(*function);
	vec_for_each(&table->blocks, block)
		free(*block);
	vec_deinit(&table->functions);
	vec_deinit(&table->blocks);
	intern_deinit(&table->function_keys);
	intern_deinit(&table->block_keys);
	buf_deinit(&table->key);
}
