"""The baseline: FastAPI, an ORM session for each request, counters only, and no log."""

import random

from fastapi import FastAPI
from pydantic import BaseModel
from sqlalchemy import create_engine, select, text
from sqlalchemy.orm import DeclarativeBase, Mapped, Session, mapped_column


class Base(DeclarativeBase):
    pass


class Arm(Base):
    __tablename__ = "arms"

    experiment: Mapped[str] = mapped_column(primary_key=True)
    key: Mapped[str] = mapped_column(primary_key=True)
    n: Mapped[int] = mapped_column(default=0)
    alpha: Mapped[float] = mapped_column(default=1)
    beta: Mapped[float] = mapped_column(default=1)


class Choice(BaseModel):
    experiment: str
    user_id: str | None = None


engine = create_engine("sqlite:///textbook.db", connect_args={"timeout": 30})
Base.metadata.create_all(engine)
with Session(engine) as setup:
    setup.execute(text("PRAGMA journal_mode = WAL"))
    setup.add_all(Arm(experiment="e0", key=f"arm{number}") for number in range(10))
    setup.commit()

app = FastAPI()


@app.post("/choose")
def choose(choice: Choice) -> dict[str, str]:
    with Session(engine) as session:
        arms = session.scalars(select(Arm).where(Arm.experiment == choice.experiment))
        arm = max(arms, key=lambda each: random.betavariate(each.alpha, each.beta))
        answer = {"experiment": choice.experiment, "arm": arm.key}
        arm.n = Arm.n + 1
        session.commit()
    return answer
