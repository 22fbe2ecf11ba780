# make install, make uninstall and make deb. Other parts add to INSTALL_LIBS (with their links) and
# to INSTALL_HELPERS (files or directories). The programs find each other and the helpers by their
# relative places, so only PREFIX and the directories for systemd and the configuration can move.
UNITDIR ?= $(PREFIX)/lib/systemd/system
SYSUSERSDIR ?= $(PREFIX)/lib/sysusers.d
SYSCONFDIR ?= /etc
# zsh searches one directory under /usr, and another under /usr/local.
ZSHDIR ?= $(PREFIX)/share/zsh/$(if $(filter /usr,$(PREFIX)),vendor-completions,site-functions)

INSTALL_ENV = DESTDIR='$(DESTDIR)' PREFIX='$(PREFIX)' UNITDIR='$(UNITDIR)' ZSHDIR='$(ZSHDIR)' \
	SYSUSERSDIR='$(SYSUSERSDIR)' SYSCONFDIR='$(SYSCONFDIR)' VERSION=$(VERSION) BUILD=$(BUILD) \
	LIBRARIES='$(INSTALL_LIBS)' HELPERS='$(INSTALL_HELPERS)'

.PHONY: install uninstall deb
install: all $$(INSTALL_LIBS) $$(INSTALL_HELPERS)
	$(Q)$(INSTALL_ENV) packaging/install

uninstall:
	$(Q)$(INSTALL_ENV) packaging/install --undo

deb: all
	$(Q)scripts/install-packages deb
	$(Q)packaging/make-deb $(VERSION) $(BUILD)
