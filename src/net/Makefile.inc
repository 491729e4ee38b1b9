# SPDX-License-Identifier: BSD-3-Clause
# How ranks meet, and what links share.

libnccl_la_SOURCES += \
	src/net/address.c \
	src/net/address.h \
	src/net/bootstrap.c \
	src/net/bootstrap.h \
	src/net/descriptor.c \
	src/net/descriptor.h \
	src/net/dial.c \
	src/net/dial.h \
	src/net/dispute.c \
	src/net/dispute.h \
	src/net/door.c \
	src/net/door.h \
	src/net/handshake.h \
	src/net/inbox.c \
	src/net/inbox.h \
	src/net/interface.c \
	src/net/interface.h \
	src/net/link.h \
	src/net/ledger.c \
	src/net/ledger.h \
	src/net/member.c \
	src/net/member.h \
	src/net/placard.c \
	src/net/placard.h \
	src/net/port.c \
	src/net/port.h \
	src/net/record.c \
	src/net/record.h \
	src/net/registrar.c \
	src/net/registrar.h \
	src/net/rendezvous.c \
	src/net/rendezvous.h \
	src/net/roster.c \
	src/net/roster.h \
	src/net/secret.c \
	src/net/secret.h \
	src/net/segment.c \
	src/net/segment.h \
	src/net/shelf.c \
	src/net/shelf.h \
	src/net/socket.c \
	src/net/socket.h \
	src/net/tree.c \
	src/net/tree.h
