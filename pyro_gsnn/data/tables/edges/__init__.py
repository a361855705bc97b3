"""From edge tables, link columns and features to relations."""
