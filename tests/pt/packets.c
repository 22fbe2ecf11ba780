/* packets: how many packets libipt reads from the PT on stdin. Any error fails. */
#include <err.h>
#include <intel-pt.h>
#include <stdio.h>

static uint8_t trace[1 << 20];

int main(void)
{
	size_t size = fread(trace, 1, sizeof(trace), stdin), count = 0;
	struct pt_config config = { .size = sizeof(config), .begin = trace, .end = trace + size };
	struct pt_packet_decoder *decoder = pt_pkt_alloc_decoder(&config);
	struct pt_packet packet;
	int status = pt_pkt_sync_forward(decoder);
	while (status >= 0 && (status = pt_pkt_next(decoder, &packet, sizeof(packet))) >= 0)
		count++;
	pt_pkt_free_decoder(decoder);
	if (status != -pte_eos)
		errx(1, "after %zu packets: %s", count, pt_errstr(pt_errcode(status)));
	printf("%zu\n", count);
	return 0;
}
