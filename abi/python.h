/*
 * Python's frames, as an engine takes them at a hit and the daemon reads them.
 *
 * An engine writes what it finds into streams of 64-bit words. A stream is sent in pieces, each of
 * which names the one before it. A piece's id is a hash of its content, and a stream has the id of
 * its last piece. So whatever has been sent once needs only its id from then on, and no id can come
 * to mean something else when Python frees an object. There are three kinds of stream:
 *
 *	stack	pairs of words: the frames of one run of the interpreter, innermost first, then the
 *		run's anchor; the same for each further run; and last, the id of the starts
 *	code	a code object: the two words of pmud_python_code_head, and then its name, its file
 *		and its line table, each as a word that describes it and the words of its content
 *	starts	for each native frame, how far its stack pointer is above that of the hit
 *
 * A run is one call of the interpreter's loop, _PyEval_EvalFrameDefault. Its anchor is the address
 * of one of that call's local variables, which tells the native frame that the run belongs to.
 */
#ifndef PMUD_ABI_PYTHON_H
#define PMUD_ABI_PYTHON_H

#include <linux/types.h>

#include "abi/hash.h"

#define PMUD_MAX_PYTHONS 16
#define PMUD_PYTHON_PIECE_WORDS 128
/* Longer ones are cut. */
#define PMUD_PYTHON_MAX_TEXT_BYTES 1024
#define PMUD_PYTHON_MAX_TABLE_BYTES 131072

/* Where one release of CPython has the fields that a walk reads, as offsets in their structs. */
struct pmud_python_layout {
	__u16 first_interpreter; /* in _PyRuntimeState */
	__u16 next_interpreter;	 /* in PyInterpreterState */
	__u16 first_thread;

	__u16 thread_id; /* in PyThreadState */
	/* Until 3.12, the current frame is found by way of a _PyCFrame. Afterwards this is 0. */
	__u16 cframe;
	__u16 current_frame;
	/* In 3.11 each run has a _PyCFrame. Afterwards it has an entry frame, and this is 0. */
	__u16 previous_cframe;

	__u16 frame_code; /* in _PyInterpreterFrame */
	__u16 frame_previous;
	__u16 frame_instruction;
	__u16 frame_owner;
	/*
	 * The frame's pointer to an object with a 32-bit version, which is 0 or stands for one code
	 * object. The witness is a pointer there. It tells versions apart if Python starts anew.
	 */
	__u16 frame_versioned;
	__u16 version;
	__u16 witness;

	__u16 code_first_line; /* in PyCodeObject */
	__u16 code_first_traceable;
	__u16 code_instructions;

	__u16 ascii_data; /* the size of a PyASCIIObject, and of a PyCompactUnicodeObject */
	__u16 compact_data;
	__u16 unused;
};

/* These are the same in every release. */
#define PMUD_PYTHON_OBJECT_TYPE 8
#define PMUD_PYTHON_OBJECT_LENGTH 16
#define PMUD_PYTHON_TYPE_BASIC_SIZE 32
#define PMUD_PYTHON_BYTES_DATA 32
#define PMUD_PYTHON_STRING_STATE 32
#define PMUD_PYTHON_NEXT_THREAD 8
#define PMUD_PYTHON_CODE_FILE 112
#define PMUD_PYTHON_CODE_NAME 128
#define PMUD_PYTHON_CODE_TABLE 136
#define PMUD_PYTHON_OWNED_BY_GENERATOR 1
/* From this owner on, a frame is an entry frame, which is a local variable of its run. */
#define PMUD_PYTHON_OWNED_BY_RUN 3

/* These three take a string's state apart. */
static inline __u64 pmud_python_char_bytes(__u64 state)
{
	return state >> 2 & 7;
}

static inline int pmud_python_is_compact(__u64 state)
{
	return (state & 0x20) != 0;
}

static inline int pmud_python_is_ascii(__u64 state)
{
	return (state & 0x40) != 0;
}

/* A file that holds an interpreter. The addresses are those that nm prints. */
struct pmud_python {
	__u64 file_version; /* as in pmud_rule_key */
	/* Any one place in the file's code, by which to learn where a process has loaded it. */
	__u64 loop_offset;
	__u64 loop_address;
	__u64 runtime_address;
	__u64 image_start;
	__u64 image_bytes;
	struct pmud_python_layout layout;
};

/* The interpreter of one process. */
struct pmud_loaded_python {
	__u64 number_plus_one; /* among the session's interpreters, or 0 if it has none */
	__u64 bias;	       /* add this to an address of the file */
	struct pmud_python file;
};

struct pmud_python_piece {
	__u64 header;	/* that of the engine's records */
	__u64 previous; /* the id of the piece before, or 0 */
	__u64 count;
	__u64 words[PMUD_PYTHON_PIECE_WORDS]; /* it is cut short after the last */
};

static inline __u64 pmud_python_piece_bytes(__u64 count)
{
	return __builtin_offsetof(struct pmud_python_piece, words) + count * sizeof(__u64);
}

/* An id is odd. Two chains of hashing run side by side, as in pmud_lasting_stack_id. */
static inline __u64 pmud_python_piece_id(const struct pmud_python_piece *piece)
{
	__u64 count = piece->count;
	__u64 even = pmud_mix(1, piece->previous);
	__u64 odd = pmud_mix(2, count);
	__u64 i = 0;

	for (; i < PMUD_PYTHON_PIECE_WORDS && i + 1 < count; i += 2) {
		even = pmud_mix(even, piece->words[i]);
		odd = pmud_mix(odd, piece->words[i + 1]);
	}
	if (i < PMUD_PYTHON_PIECE_WORDS && i < count)
		even = pmud_mix(even, piece->words[i]);
	return pmud_mix(pmud_mix(0, even), odd) | 1;
}

/* In a stack, the high half of a pair's second word says what the pair is. */
enum pmud_python_pair {
	/*
	 * The first word is the id of the code, or 0 if that could not be read. The low half of the
	 * second is the distance in bytes from the code's first instruction to the frame's.
	 */
	PMUD_PYTHON_FRAME,
	PMUD_PYTHON_GENERATOR_FRAME,
	/* The first word is how far the anchor is above the hit's stack pointer. */
	PMUD_PYTHON_ANCHOR,
	/* The same, for a run that has more frames than were wanted. */
	PMUD_PYTHON_ANCHOR_OF_CUT_RUN,
	/* The first word is the id of the starts. A stack that is copied has no such pair. */
	PMUD_PYTHON_STARTS,
};

struct pmud_python_code_head {
	__u32 python_number;
	__s32 first_line;
	/* Python itself shows no frame that has not reached this instruction. */
	__u32 first_traceable;
	__u32 unused;
};

/*
 * The word that describes a name, a file or a line table has its length in bytes in the low half,
 * and above that the size of a character and these flags.
 */
#define PMUD_PYTHON_IS_CUT (1ULL << 40)
/*
 * The object was built into the interpreter's file, where its page may never have been touched. So
 * its content is a single word, with its address in the file.
 */
#define PMUD_PYTHON_IS_IN_FILE (1ULL << 41)

/*
 * A stack that an engine has walked is a list of frame numbers. If it has Python frames, three more
 * numbers follow: the low and the high half of their stream's id, and then this mark.
 */
#define PMUD_PYTHON_MARK 0xffffffffU
#define PMUD_PYTHON_TAIL 3

/* Returns 0 if the list has no such tail. */
static inline __u64 pmud_python_stack_id(const __u32 *frames, __u64 count)
{
	if (count <= PMUD_PYTHON_TAIL || frames[count - 1] != PMUD_PYTHON_MARK)
		return 0;
	return frames[count - 3] | (__u64)frames[count - 2] << 32;
}

#endif
