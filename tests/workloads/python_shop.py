"""A Flask application, for gunicorn."""

import hashlib
import sqlite3
import zlib

import flask

app = flask.Flask(__name__)
PAGE = "{% for name, price in items %}<li>{{ name | title }}: {{ price }}</li>{% endfor %}"


def stock():
    with sqlite3.connect(":memory:") as db:
        db.create_function("price", 1, lambda number: number * 7 % 100)
        db.execute("create table items (number)")
        db.executemany("insert into items values (?)", ((n,) for n in range(200)))
        return db.execute("select 'item ' || number, price(number) from items").fetchall()


@app.route("/items")
def items():
    page = flask.render_template_string(PAGE, items=stock()).encode()
    return flask.jsonify(size=len(zlib.compress(page)), tag=hashlib.sha256(page).hexdigest())
