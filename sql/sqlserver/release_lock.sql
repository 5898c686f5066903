DECLARE @result INT;
EXEC @result = sp_releaseapplock @Resource = N{{ ("taxi-assets " ~ name) | literal }}, @LockOwner = 'Session';
SELECT CASE WHEN @result >= 0 THEN 1 ELSE 0 END;
