"""Replies on their way out, and the previews that they will replace."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import orjson
from pydantic import TypeAdapter

from sessions.db.database import Connection, Database
from sessions.lifecycle import DAY, Erasure, TableRules, TimeColumn, older_than
from sessions.model.envelope import Address, Button, File, RenderedMessage, Voice
from sessions.stores.inbox import settle

MAX_SEQ = 2**53
_UNSENT = "state IN ('pending', 'sending')"
_AT = "channel = ? AND chat = ? AND thread = ?"
_WORDS = "markup, plain, buttons, reply_ref, report_to"
_AS_SENT = f"state = 'sent', (node, error, {_WORDS}) = (NULL, NULL, NULL, NULL, NULL, NULL, NULL)"
_FORGET_PREVIEW = f"DELETE FROM previews WHERE {_AT} AND message_id = ?"


@dataclass(frozen=True, slots=True)
class Sender:
    """Who is told if a message that was sent to another chat cannot be delivered."""

    address: Address
    what: str
    """The message as they know it, in plain text: "your message to work:1002"."""


_SENDER = TypeAdapter(Sender)


@dataclass(frozen=True, slots=True)
class OutboxItem:
    """One rendered message of a reply, claimed for sending."""

    seq: int
    turn: str
    key: str
    """The idempotency key for the platform, which is the same on each attempt."""
    rendered: RenderedMessage
    created: float
    uncertain: bool
    """True if an earlier attempt may have reached the chat."""
    preview: "ShownPreview | None"
    """The preview that the chat shows now."""
    name: str
    """The name that tells this item apart from the others of its turn."""
    sender: Sender | None
    is_question: bool = False
    is_revision: bool = False
    replaces: str | None = None
    """The platform's id for the message that a revision edits, if that is known."""


@dataclass(frozen=True, slots=True)
class Question:
    """A message with buttons, which is edited once it has been answered."""

    seq: int
    turn: str
    address: Address
    is_whole: bool
    """False if the question took several messages, of which this is the last."""


@dataclass(frozen=True, slots=True)
class ShownPreview:
    turn: str
    message_id: str
    is_ours: bool
    """False if another node of the cluster showed it, and may be about to change it."""


@dataclass(frozen=True, slots=True)
class DeliveryOutcome:
    """What has become of the outbox items of one message."""

    sent: int
    waiting: int
    error: str | None
    """Why an item was set aside, if one was."""


@dataclass(frozen=True, slots=True)
class Undelivered:
    seq: int
    turn: str
    address: Address
    created: float
    text: str
    error: str | None
    """Why it was set aside. None while it is still being tried."""
    is_whole: bool
    """False once its file has been dropped."""


def _forget_session(db: Connection, erasure: Erasure) -> None:
    """Drops the words of items that were set aside. Those that are on their way are still sent."""
    db.executemany(
        f"UPDATE outbox SET {_AS_SENT} WHERE {_AT} AND state = 'failed'",
        [address.parts for address in erasure.addresses],
    )


def _forget_person(db: Connection, erasure: Erasure) -> None:
    """Drops the words of the set-aside items that were for the person's chats, or from them."""
    chats = {chat.parts[:2] for chat in erasure.direct_chats}
    failed = db.execute("SELECT seq, channel, chat, report_to FROM outbox WHERE state = 'failed'")
    theirs = [
        (seq,)
        for seq, channel, chat, sender in failed.fetchall()
        if (channel, chat) in chats
        or (sender and _SENDER.validate_json(sender).address.parts[:2] in chats)
    ]
    db.executemany(f"UPDATE outbox SET {_AS_SENT} WHERE seq = ?", theirs)


@dataclass(frozen=True)
class Outbox:
    database: Database

    tables = (
        TableRules(
            name="outbox",
            forget_session=_forget_session,
            forget_person=_forget_person,
            prune=older_than(
                lambda retention: retention.settled_days * DAY,
                # An open turn may be replayed, and then needs the names of its items.
                "DELETE FROM outbox WHERE state IN ('sent', 'failed') AND created < ?"
                " AND turn NOT IN (SELECT id FROM inbox WHERE message IS NOT NULL)",
            ),
            times=(
                TimeColumn("created", is_deadline=True, where=_UNSENT),
                TimeColumn("created", where="state IN ('sent', 'failed')"),
            ),
        ),
        TableRules.exempt(
            "outbox_files", "A file is dropped as soon as its item is sent or set aside."
        ),
        TableRules.exempt(
            "previews", "A row holds only ids, and goes when its preview is replaced or deleted."
        ),
    )

    async def commit(
        self,
        turn: str,
        address: Address,
        messages: Mapping[str, RenderedMessage],
        settling: Sequence[str],
        now: float,
        sender: Sender | None = None,
        *,
        is_question: bool = False,
        revises: Question | None = None,
    ) -> None:
        """Queues the items that are new to this turn and settles inbox entries, atomically.

        The last item of a question can be edited later, by an item that `revises` it.
        """
        report_to = orjson.dumps(sender) if sender else None
        parts = {name: len(messages) for name in list(messages)[-1:] if is_question}
        revised = revises.seq if revises else None

        def commit(db: Connection) -> None:
            for name, rendered in messages.items():
                buttons, reply_ref = orjson.dumps(rendered.buttons), rendered.reply_ref or None
                words = rendered.markup, rendered.plain, buttons, reply_ref, report_to
                added = db.execute(
                    "INSERT INTO outbox (turn, piece, channel, chat, thread, created, aside,"
                    f" {_WORDS}, parts, revises) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)"
                    " ON CONFLICT DO NOTHING RETURNING seq",
                    (
                        turn,
                        name,
                        *address.parts,
                        now,
                        rendered.aside,
                        *words,
                        parts.get(name),
                        revised,
                    ),
                ).fetchall()
                if added and rendered.file:
                    _keep_file(db, added[0][0], rendered.file)
            settle(db, settling)

        await self.database.run(commit)

    async def claim(self, address: Address) -> OutboxItem | None:
        """Claims the chat's oldest unsent item.

        Until an outcome is recorded, the item counts as possibly sent. Returns None if there is no
        item, or if another node is sending it. That node then sends the items behind it too.
        """
        node = self.database.node

        def claim(db: Connection) -> OutboxItem | None:
            row = db.execute(
                "SELECT node, seq, turn, piece, created, uncertain = 1 OR state = 'sending',"
                f" aside, {_WORDS}, revises, parts FROM outbox WHERE {_AT} AND {_UNSENT}"
                " ORDER BY seq LIMIT 1",
                address.parts,
            ).fetchone()
            if row is None or row[0] not in (None, node):
                return None
            _, seq, turn, name, created, uncertain = row[:6]
            db.execute(
                "UPDATE outbox SET state = 'sending', uncertain = ?, node = ? WHERE seq = ?",
                (uncertain, node, seq),
            )
            key = hashlib.blake2b(f"{turn}\n{name}".encode(), digest_size=12).hexdigest()
            rendered, preview = _rendered(db, seq, *row[6:11]), self._preview(db, address)
            sender = _SENDER.validate_json(row[11]) if row[11] else None
            is_revision, replaces = row[12] is not None, None
            if is_revision:
                query = "SELECT max(message_id) FROM outbox WHERE seq = ?"
                (replaces,) = db.execute(query, (row[12],)).fetchone()
                preview = None  # An edit of an older message leaves the preview as it is.
            return OutboxItem(
                seq,
                turn,
                key,
                rendered,
                created,
                bool(uncertain),
                preview,
                name,
                sender,
                is_question=row[13] is not None,
                is_revision=is_revision,
                replaces=replaces,
            )

        return await self.database.run(claim)

    async def mark_sent(
        self, item: OutboxItem, address: Address, message_id: str | None = None
    ) -> bool:
        """Keeps only the item's name, which makes a replay harmless, and forgets its preview.

        A question also keeps `message_id`, as it does that of a message sent in place of its edit.
        Returns whether the chat has further items to send.
        """

        def mark_sent(db: Connection) -> bool:
            db.execute(f"UPDATE outbox SET {_AS_SENT} WHERE seq = ?", (item.seq,))
            if message_id and (item.is_question or item.is_revision):
                db.execute(
                    "UPDATE outbox SET message_id = ? WHERE parts IS NOT NULL"
                    " AND seq = (SELECT coalesce(revises, seq) FROM outbox WHERE seq = ?)",
                    (message_id, item.seq),
                )
            _drop_file(db, item)
            if item.preview:
                db.execute(_FORGET_PREVIEW, (*address.parts, item.preview.message_id))
            unsent = f"SELECT 1 FROM outbox WHERE {_AT} AND {_UNSENT} LIMIT 1"
            return db.execute(unsent, address.parts).fetchone() is not None

        return await self.database.run(mark_sent)

    async def mark_refused(self, item: OutboxItem) -> None:
        """Queues the item again after an attempt that certainly did not reach the chat."""
        await self.database.execute(
            "UPDATE outbox SET state = 'pending', node = NULL WHERE seq = ?", item.seq
        )

    async def set_aside(self, item: OutboxItem, error: str) -> None:
        """Gives up on the item. Its text is kept for the owner, but its file is not."""

        def set_aside(db: Connection) -> None:
            db.execute(
                "UPDATE outbox SET state = 'failed', node = NULL, error = ? WHERE seq = ?",
                (error, item.seq),
            )
            if item.rendered.file:  # Without its markup it is never sent again.
                db.execute("UPDATE outbox SET markup = NULL WHERE seq = ?", (item.seq,))
            _drop_file(db, item)

        await self.database.run(set_aside)

    async def undelivered(
        self, waiting_since: float, most: int, before: int | None = None
    ) -> list[Undelivered]:
        """Returns the items that were set aside or have waited long, newest first.

        `before` is the `seq` of the last item that an earlier call returned.
        """
        columns = "seq, turn, channel, chat, thread, created, plain, error, markup IS NOT NULL"
        rows = await self.database.execute(
            f"SELECT {columns} FROM outbox WHERE state = 'failed' AND seq < ?1 UNION ALL"
            f" SELECT {columns} FROM outbox WHERE {_UNSENT} AND seq < ?1 AND created < ?2"
            " ORDER BY seq DESC LIMIT ?3",
            *(MAX_SEQ if before is None else before, waiting_since, most),
        )
        return [
            Undelivered(r[0], r[1], Address(*r[2:5]), r[5], r[6] or "", r[7], bool(r[8]))
            for r in rows
        ]

    async def requeue(self, seq: int) -> Address | None:
        """Queues an item again if it was set aside. Returns its chat, unless it cannot be sent."""
        rows = await self.database.execute(
            "UPDATE outbox SET error = NULL,"
            " state = CASE state WHEN 'failed' THEN 'pending' ELSE state END"
            " WHERE seq = ? AND markup IS NOT NULL RETURNING channel, chat, thread",
            seq,
        )
        return Address(*rows[0]) if rows else None

    async def dismiss(self, seq: int) -> bool:
        """Drops an undelivered item's words and file. Returns False if it is sent or being sent.

        Its name stays, so that a replay of its turn does not queue it again.
        """

        def dismiss(db: Connection) -> bool:
            dropped = db.execute(
                f"UPDATE outbox SET {_AS_SENT}, parts = NULL"
                " WHERE seq = ? AND state IN ('pending', 'failed') RETURNING seq",
                (seq,),
            ).fetchall()
            db.executemany("DELETE FROM outbox_files WHERE seq = ?", dropped)
            return bool(dropped)

        return await self.database.run(dismiss)

    async def failures(self, address: Address) -> list[str]:
        """Returns why items for this chat were set aside, oldest first."""
        rows = await self.database.execute(
            f"SELECT error FROM outbox WHERE {_AT} AND state = 'failed' ORDER BY seq",
            *address.parts,
        )
        return [error for (error,) in rows]

    async def outcome(self, turn: str, prefix: str) -> DeliveryOutcome:
        """Returns what has become so far of the turn's items whose names begin with `prefix`."""
        rows = await self.database.execute(
            "SELECT state, error FROM outbox WHERE turn = ?1 AND substr(piece, 1, length(?2)) = ?2",
            *(turn, prefix),
        )
        errors = [error for state, error in rows if state == "failed"]
        sent = sum(state == "sent" for state, _ in rows)
        return DeliveryOutcome(sent, len(rows) - sent - len(errors), errors[0] if errors else None)

    async def questions(self, turn: str) -> list[Question]:
        """Returns the turn's questions that have been sent or are on their way."""
        rows = await self.database.execute(
            "SELECT seq, parts, channel, chat, thread FROM outbox"
            " WHERE turn = ? AND parts IS NOT NULL AND state != 'failed' ORDER BY seq",
            turn,
        )
        return [Question(seq, turn, Address(*at), parts == 1) for seq, parts, *at in rows]

    async def count_unsent(self) -> tuple[int, int]:
        """Returns how many items are still being tried, and how many were set aside."""
        ((waiting, set_aside),) = await self.database.execute(
            f"SELECT (SELECT count(*) FROM outbox WHERE {_UNSENT}),"
            " (SELECT count(*) FROM outbox WHERE state = 'failed')"
        )
        return waiting, set_aside

    async def waiting_chats(self) -> list[Address]:
        rows = await self.database.execute(
            f"SELECT DISTINCT channel, chat, thread FROM outbox WHERE {_UNSENT}"
        )
        return [Address(*row) for row in rows]

    async def chats_with_previews(self) -> set[Address]:
        rows = await self.database.execute("SELECT channel, chat, thread FROM previews")
        return {Address(*row) for row in rows}

    async def preview(self, address: Address) -> ShownPreview | None:
        return await self.database.run(lambda db: self._preview(db, address))

    async def record_preview(self, address: Address, turn: str, message_id: str) -> None:
        await self.database.execute(
            "INSERT INTO previews VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT (channel, chat, thread)"
            " DO UPDATE SET turn = excluded.turn, message_id = excluded.message_id,"
            " node = excluded.node",
            *(*address.parts, turn, message_id, self.database.node),
        )

    async def forget_preview(self, address: Address, preview: ShownPreview) -> None:
        await self.database.execute(_FORGET_PREVIEW, *address.parts, preview.message_id)

    def _preview(self, db: Connection, address: Address) -> ShownPreview | None:
        query = f"SELECT turn, message_id, node FROM previews WHERE {_AT}"
        row = db.execute(query, address.parts).fetchone()
        return ShownPreview(row[0], row[1], row[2] == self.database.node) if row else None


def _rendered(
    db: Connection,
    seq: int,
    aside: int,
    markup: str,
    plain: str,
    buttons: bytes,
    reply_ref: str | None,
) -> RenderedMessage:
    return RenderedMessage(
        markup,
        plain,
        tuple(Button(**button) for button in orjson.loads(buttons)),
        _file(db, seq),
        bool(aside),
        reply_ref or "",
    )


def _keep_file(db: Connection, seq: int, file: File) -> None:
    voice = (file.voice.seconds, file.voice.waveform) if file.voice else (None, None)
    row = seq, file.name, file.content, *voice
    db.execute("INSERT INTO outbox_files VALUES (?, ?, ?, ?, ?)", row)


def _file(db: Connection, seq: int) -> File | None:
    query = "SELECT name, content, seconds, waveform FROM outbox_files WHERE seq = ?"
    if (row := db.execute(query, (seq,)).fetchone()) is None:
        return None
    name, content, seconds, waveform = row
    return File(name, content, None if seconds is None else Voice(seconds, waveform))


def _drop_file(db: Connection, item: OutboxItem) -> None:
    if item.rendered.file:
        db.execute("DELETE FROM outbox_files WHERE seq = ?", (item.seq,))
