#include <fcntl.h>
#include <getopt.h>

#include "control/json_memory.h"
#include "server/server.h"
#include "shared/buffer_size.h"
#include "sys/procfs.h"
#include "writer/launch.h"

#define EXIT_USAGE 2
#define DEFAULT_STATE_DIR "/var/lib/tracer"

static const char usage[] =
	"Usage: tracerd [OPTION...]\n"
	"The tracing daemon that tracectl talks to.\n\n"
	"  --socket PATH     where to listen (" DEFAULT_SOCKET_PATH ")\n"
	"  --config FILE     the configuration (" DEFAULT_CONFIG_PATH ")\n"
	"  --state-dir DIR   where its recordings go (" DEFAULT_STATE_DIR ")\n"
	"  --check-config    read the configuration, say what it declares, and exit\n"
	"  --private         serve the one client on standard input, as tracectl arranges\n"
	"  --version\n"
	"  --help\n";

static const struct option options[] = {
	{ "socket", required_argument, NULL, 's' },
	{ "config", required_argument, NULL, 'c' },
	{ "state-dir", required_argument, NULL, 'd' },
	{ "check-config", no_argument, NULL, 'k' },
	{ "private", no_argument, NULL, 'p' },
	{ "version", no_argument, NULL, 'v' },
	{ "help", no_argument, NULL, 'h' },
	{ 0 },
};

/* Gives -1 to go on, or else the exit status. */
static int parse_arguments(int argc, char **argv, struct server *server, bool *check_only)
{
	for (int option; (option = getopt_long(argc, argv, "h", options, NULL)) != -1;) {
		switch (option) {
		case 's':
			server->socket_path = optarg;
			break;
		case 'c':
			server->config_path = optarg;
			break;
		case 'd':
			server->state_dir = optarg;
			break;
		case 'k':
			*check_only = true;
			break;
		case 'p':
			server->private_fd = STDIN_FILENO;
			break;
		case 'v':
			return puts("tracerd " TRACER_VERSION) < 0;
		case 'h':
			return fputs(usage, stdout) < 0;
		default:
			return EXIT_USAGE;
		}
	}
	if (optind == argc)
		return -1;
	server_log(LOG_ERR, "unexpected argument \"%s\"; see tracerd --help", argv[optind]);
	return EXIT_USAGE;
}

static void print_config(const struct config *config)
{
	printf("The configuration is valid, and declares %zu recording(s).\n",
	       json_object_size(config->recordings));
	const char *name;
	json_t *declaration;
	json_object_foreach(config->recordings, name, declaration) {
		scoped_free char *text = json_dumps(declaration, JSON_SORT_KEYS);
		printf("%s: %s\n", name, text ?: "");
	}
}

/* Recordings keep the standard descriptors, so the client's socket must not be one of them. */
static struct tracer_error *adopt_private_client(struct server *server)
{
	server->private_fd = fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
	if (server->private_fd < 0 || fcntl(server->private_fd, F_SETFL, O_NONBLOCK) < 0 ||
	    !freopen("/dev/null", "r", stdin))
		return tracer_error_create(errno, "take over the client's socket");
	return NULL;
}

/*
 * Where the kernel groups tasks by session, the collector's nice value counts only within ours, and
 * a few busy sessions would keep it from the rings until they overflow.
 */
static void session_raise_priority(void)
{
	scoped_fd group =
		getsid(0) == getpid() ? open("/proc/self/autogroup", O_WRONLY | O_CLOEXEC) : -1;
	if (group >= 0)
		dprintf(group, "%d", DRAIN_NICE);
}

/* In a collector or a writer too, whose parent then tells the client that it died. */
static void die_of_shortage(void)
{
	fputs("tracerd: out of memory\n", stderr);
	_exit(EXIT_FAILURE);
}

int main(int argc, char **argv)
{
	json_memory_init(die_of_shortage);
	if (argc == 3 && !strcmp(argv[1], WRITER_ARGUMENT)) {
		char *next;
		int socket = (int)strtol(argv[2], &next, 10);
		_exit(writer_process_main(socket, (int)strtol(next + !!*next, NULL, 10)));
	}
	struct server server = { .socket_path = DEFAULT_SOCKET_PATH,
				 .state_dir = DEFAULT_STATE_DIR,
				 .private_fd = -1,
				 .config = config_defaults() };
	bool check_only = false;
	int status = parse_arguments(argc, argv, &server, &check_only);
	if (status >= 0)
		return status;

	struct tracer_error *err = server.private_fd >= 0
					   ? adopt_private_client(&server)
					   : config_load(server.config_path, &server.config);
	if (!err && server.private_fd >= 0)
		session_raise_priority();
	if (!err && check_only)
		print_config(&server.config);
	else if (!err)
		err = procfs_make_own() ?: server_run(&server);
	status = err ? EXIT_FAILURE : EXIT_SUCCESS;
	server_log_error(err);
	sd_event_unref(server.loop);
	config_deinit(&server.config);
	return status;
}
