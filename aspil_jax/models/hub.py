"""Finds a pretrained model's files, in a local folder or on the Hugging Face Hub."""

import contextlib
import re
from pathlib import Path

from aspil_jax.errors import InputError, one_line

WEIGHTS = "model.safetensors"

_SECONDS_TO_ANSWER = 5


def is_repository(source: str) -> bool:
    return bool(re.fullmatch(r"\w[\w.-]*/[\w.-]+", source))


def model_file(source: str, name: str, ways_out: str) -> Path:
    """Returns a file of a folder or a repository, which it downloads once.

    Raises:
        FileNotFoundError: The folder or the repository has no such file.
        InputError: The download failed. If there is no network, the message ends with `ways_out`.
    """
    folder = Path(source).expanduser()
    file = folder / name if folder.is_dir() else _from_hub(source, name, ways_out)
    if not file or not file.exists():
        raise FileNotFoundError(f"{source} has no {name}")
    return file


def _from_hub(repository: str, name: str, ways_out: str) -> Path | None:
    import huggingface_hub as hub  # slow to import
    from huggingface_hub import errors

    # The cache comes first, so that a machine with no network never waits for one.
    if (cached := hub.try_to_load_from_cache(repository, name)) is not None:
        return Path(cached) if isinstance(cached, str) else None
    try:
        # A download tries again for half a minute before it gives up, and this does not.
        with contextlib.suppress(errors.EntryNotFoundError):  # the download notes it in the cache
            hub.get_hf_file_metadata(hub.hf_hub_url(repository, name), timeout=_SECONDS_TO_ANSWER)
        return Path(hub.hf_hub_download(repository, name))
    except errors.GatedRepoError as error:
        raise InputError(
            f"{repository} is gated. Accept its terms at https://huggingface.co/{repository}, log "
            "in with `hf auth login` or HF_TOKEN, and repeat the command."
        ) from error
    except errors.RepositoryNotFoundError as error:
        raise InputError(
            f"There is no folder or public Hugging Face repository {repository}. Check the name, "
            "or for a private one log in with `hf auth login` or HF_TOKEN."
        ) from error
    except Exception as error:  # it raises many kinds, with no common base
        if isinstance(error, errors.EntryNotFoundError) and not isinstance(
            error, errors.LocalEntryNotFoundError
        ):
            return None
        raise InputError(
            f"Cannot download {repository} ({one_line(error)}). Check the network. {ways_out}"
        ) from error
