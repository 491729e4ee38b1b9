# SPDX-License-Identifier: BSD-3-Clause
# The executor across islands.

libnccl_la_SOURCES += \
	src/span/arrival.c \
	src/span/chain.c \
	src/span/choice.h \
	src/span/collnet.c \
	src/span/departure.c \
	src/span/fabric.c \
	src/span/fabric.h \
	src/span/fate.c \
	src/span/ferry.c \
	src/span/ferry.h \
	src/span/finish.c \
	src/span/flight.c \
	src/span/inquest.c \
	src/span/mail.c \
	src/span/mail.h \
	src/span/near.c \
	src/span/near.h \
	src/span/pieces.h \
	src/span/plugged.c \
	src/span/rank.h \
	src/span/run.c \
	src/span/sheet.c \
	src/span/sheet.h \
	src/span/sided.c \
	src/span/sided.h \
	src/span/silence.c \
	src/span/span.c \
	src/span/span.h \
	src/span/work.c \
	src/span/work.h
